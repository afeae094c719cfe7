"""Progress bars on standard error."""

from tqdm import tqdm

from denoise_jax.progress import Observer, Task


class ProgressBars(Observer):
    """The command's observer. Pass one as `observer` to have the same bars in Python."""

    def __init__(self) -> None:
        self._bars: dict[Task, tqdm] = {}

    def started(self, task: Task) -> None:
        # A stage shows at once, since it first waits for the compiler. Other tasks show only if they take a while.
        delay = 0 if task.unit == "step" else 1
        self._bars[task] = tqdm(
            desc=task.name, total=task.total, initial=task.done, unit=task.unit, mininterval=1, delay=delay
        )

    def advanced(self, task: Task) -> None:
        bar = self._bars[task]
        if task.loss is not None:
            bar.set_postfix(loss=task.loss, refresh=False)
        bar.update(task.done - bar.n)

    def ended(self, task: Task) -> None:
        self._bars.pop(task).close()
