for (const viewer of document.querySelectorAll(".viewer")) {
  const set = (name, value) => viewer.style.setProperty(name, value);
  const split = viewer.querySelector(".split"), zoom = viewer.querySelector(".zoom");
  split.addEventListener("input", () => set("--split", split.value + "%"));
  zoom.addEventListener("input", () => set("--zoom", zoom.value));

  // The point that zooming leaves in place, in percent. Moving it by d moves the picture by d (1 - zoom).
  let x = 50, y = 50;
  const moved = (from, pixels, side) => Math.min(100, Math.max(0, from - 100 * pixels / side / (zoom.value - 1)));
  for (const frame of viewer.querySelectorAll(".frame")) {
    frame.addEventListener("pointermove", (event) => {
      if (!event.buttons || zoom.value <= 1) return;
      x = moved(x, event.movementX, frame.clientWidth);
      y = moved(y, event.movementY, frame.clientHeight);
      set("--x", x + "%");
      set("--y", y + "%");
    });
  }
}
