"""The panel: pick a layer, preview the plane in view, and denoise it with or without learning."""

import re
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import napari
import platformdirs
from napari.layers import Image
from qtpy.QtCore import QCoreApplication, Qt, QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QComboBox, QFileDialog, QFormLayout, QLabel, QLineEdit, QProgressBar, QPushButton, QWidget

from denoise_jax.errors import UserError
from denoise_jax.napari import layers, work
from denoise_jax.progress import Cancelled, CancelToken, Observer, Task

POLL_MS = 50


class Latest(Observer):
    """The working thread leaves its task here, and the viewer's looks at it."""

    task: Task | None = None

    def started(self, task: Task) -> None:
        self.task = task

    def advanced(self, task: Task) -> None:
        self.task = task

    def ended(self, task: Task) -> None:
        self.task = None


class Panel(QWidget):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer, self.model, self.config = napari_viewer, work.PRETRAINED, "gan2gan"
        self.runs = platformdirs.user_data_path("denoise-jax", appauthor=False) / "runs"
        self._thread = ThreadPoolExecutor(1)
        self._job: Future[Any] | None = None
        self._unfinished: WeakKeyDictionary[Image, tuple[str, Path]] = WeakKeyDictionary()  # Axes and run folder.

        self.choice, self.axes, self.bar = QComboBox(), QLineEdit(), QProgressBar()
        self.axes.setPlaceholderText("such as T, Z or TZC")
        self.choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.model_name, self.status = _label(self.model), _label("")
        self.buttons = {
            "preview": _button("Preview this plane", self.preview),
            "apply": _button("Denoise the layer", self.apply),
            "learn": _button("Learn from the layer, and denoise it", self.learn),
            "load": _button("Load a run...", self._ask_for_run),
            "pretrained": _button("Back to the pretrained model", partial(self.load, work.PRETRAINED)),
            "report": _button("Open the report", self._open_report),
            "cancel": _button("Cancel", self.cancel),
        }
        self._form = QFormLayout(self)
        for name, field in (("Layer", self.choice), ("Sliders", self.axes), ("Model", self.model_name)):
            self._form.addRow(name, field)
        for widget in (*self.buttons.values(), self.bar, self.status):
            self._form.addRow(widget)

        self._token, self._timer = CancelToken(), QTimer(self)
        self._timer.timeout.connect(self._poll)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)
        self.choice.currentIndexChanged.connect(self._refresh)
        for event in ("inserted", "removed", "renamed"):
            getattr(self.viewer.layers.events, event).connect(self._list_layers)
        self._list_layers()
        self._thread.submit(work.prepare)  # Importing JAX takes a second or two.

    @property
    def layer(self) -> Image | None:
        return self._layers[self.choice.currentIndex()] if self.choice.currentIndex() >= 0 else None

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def preview(self) -> None:
        self._start(lambda: partial(work.apply, layers.plane_in_view(self.viewer, self.layer), self.model))

    def apply(self) -> None:
        self._start(lambda: partial(work.apply, layers.whole(self.layer, self.axes.text()), self.model))

    def learn(self) -> None:
        """After a cancel, it goes on where it stopped."""

        def job() -> Callable[..., work.Outcome]:
            selection = layers.whole(self.layer, self.axes.text())
            if self._unfinished.get(selection.layer, ("",))[0] != selection.axes:
                name = re.sub(r"\W+", "_", selection.layer.name)[:60] + time.strftime("_%Y%m%d_%H%M%S")
                self._unfinished[selection.layer] = selection.axes, self.runs / name
            return partial(work.learn, selection, self.config, self._unfinished[selection.layer][1])

        self._start(job)

    def load(self, model: str) -> None:
        self._start(lambda: lambda observer, cancel: (model, work.verdict_of(model)))

    def cancel(self) -> None:
        self._token.cancel()
        self.status.setText("Stopping...")

    def _start(self, make_job: Callable[[], Callable[[Observer, CancelToken], Any]]) -> None:
        try:
            job = make_job()
        except UserError as error:
            self.status.setText(str(error))
            return
        self._latest, self._token = Latest(), CancelToken()
        self._job = self._thread.submit(job, self._latest, self._token)
        self.status.setText("")
        self._timer.start(POLL_MS)
        self._refresh()

    def _poll(self) -> None:
        if self._job and self._job.done():
            job, self._job = self._job, None
            self._timer.stop()
            try:
                self._finish(job.result())
            except Cancelled:
                self.status.setText("Cancelled. Learning from this layer again goes on where it stopped.")
            except (UserError, OSError) as error:
                self._unfinished.clear()
                self.status.setText(str(error))
            finally:
                self._refresh()
            return
        task = self._latest.task
        self.bar.setRange(0, task.total if task else 0)  # With no range it only shows that something goes on.
        self.bar.setValue(task.done if task else 0)
        self.bar.setFormat(f"{task.name}: %v of %m" if task else "")

    def _finish(self, outcome: work.Outcome | tuple[str, str]) -> None:
        if isinstance(outcome, work.Outcome):
            layers.show(self.viewer, outcome.selection, outcome.result, outcome.residual, outcome.note)
            if outcome.model != self.model:
                self._unfinished.pop(outcome.selection.layer, None)
            outcome = outcome.model, outcome.verdict
        self.model, verdict = outcome
        self.model_name.setText(Path(self.model).name)
        self.status.setText(verdict if self.model == work.PRETRAINED else f"{verdict}\n\nThe run is in {self.model}")

    def _list_layers(self, _: object = None) -> None:
        chosen = self.layer if self.choice.count() else self.viewer.layers.selection.active
        self._layers = [
            own for own in self.viewer.layers if isinstance(own, Image) and layers.RESULT_OF not in own.metadata
        ]
        self.choice.blockSignals(True)
        self.choice.clear()
        self.choice.addItems([own.name for own in self._layers])
        self.choice.setCurrentIndex(self._layers.index(chosen) if chosen in self._layers else len(self._layers) - 1)
        self.choice.blockSignals(False)
        self._refresh()

    def _refresh(self) -> None:
        self._form.setRowVisible(self.axes, self.layer is not None and layers.known_axes(self.layer) is None)
        for name, button in self.buttons.items():
            button.setEnabled(name == "cancel" or not self.is_busy)
        for name in ("preview", "apply", "learn"):
            self.buttons[name].setEnabled(self.layer is not None and not self.is_busy)
        for widget in (self.buttons["cancel"], self.bar):
            widget.setVisible(self.is_busy)
        self.buttons["pretrained"].setVisible(self.model != work.PRETRAINED)
        self.buttons["report"].setVisible(self._report.is_file())

    @property
    def _report(self) -> Path:
        return Path(self.model, "report.html")

    def _ask_for_run(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A run folder", str(self.runs)):
            self.load(folder)

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report.absolute())))


def _label(text: str) -> QLabel:
    label = QLabel(text)
    label.setWordWrap(True)
    label.setTextFormat(Qt.TextFormat.PlainText)  # Names stay text.
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label


def _button(text: str, action: Callable[[], None]) -> QPushButton:
    button = QPushButton(text)
    button.clicked.connect(lambda: action())
    return button
