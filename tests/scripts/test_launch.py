"""The launch scripts, against stand-ins for Slurm's commands, gcloud and denoise-jax."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"
AWKWARD = "--config.data.noisy=my images/$(touch ran); 'a' \"b\" *"
RECORDER = f"""#!{sys.executable}
import json, os, sys, time
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps([os.path.basename(sys.argv[0]), *sys.argv[1:]]), file=calls)
while os.environ.get("LASTS") and sys.argv[0].endswith("denoise-jax"):
    time.sleep(1)
sys.exit(int(os.environ.get("STATUS", 0)) if sys.argv[0].endswith("denoise-jax") else 0)
"""
STAND_INS = {
    "srun": """while [[ $1 == --* ]]; do echo "$1" >&2; shift; done
[[ -z ${CANCEL:-} ]] || kill -TERM "$PPID"
"$@" """,
    "sbatch": """while [[ $1 == --* ]]; do [[ $1 != --array=* ]] || last=${1#*=1-}; shift; done
for id in $(seq "$last"); do SLURM_ARRAY_TASK_ID=$id "$@"; done""",
    "gcloud": """[[ "${*:1:7}" == "compute tpus tpu-vm ssh my-tpu --zone=a-zone --worker=all" ]] || exit 9
bash -c "${8#--command=}" """,
}


@pytest.fixture
def launch(tmp_path):
    """Run a script, and return its exit status, the calls that reached a recorder, and its standard error."""
    programs, calls = tmp_path / ".denoise-jax/bin", tmp_path / "calls"
    programs.mkdir(parents=True)
    texts = dict.fromkeys(("denoise-jax", "scontrol", "pip", "python3"), RECORDER)
    for name, text in (texts | {name: f"#!/usr/bin/env bash\n{text}\n" for name, text in STAND_INS.items()}).items():
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)

    def run(script, *arguments, **variables):
        calls.write_text("")
        environment = {"PATH": f"{programs}:{os.defpath}", "CALLS": str(calls), "SLURM_JOB_ID": "7", **variables}
        done = subprocess.run([LAUNCH / script, *arguments], env=environment, cwd=tmp_path, capture_output=True)
        assert not (tmp_path / "ran").exists()
        return done.returncode, [json.loads(line) for line in calls.read_text().splitlines()], done.stderr.decode()

    return run


def test_one_node_trains_in_one_process(launch):
    assert launch("train.sbatch", AWKWARD, SLURM_NTASKS="1")[:2] == (0, [["denoise-jax", "train", AWKWARD]])


def test_several_nodes_are_distributed_and_leave_no_gpu_idle(launch):
    nodes = {"SLURM_JOB_NUM_NODES": "2", "SLURM_GPUS_ON_NODE": "4"}
    calls = launch("train.sbatch", "--workdir=a", SLURM_NTASKS="8", **nodes)[1]
    assert calls == [["denoise-jax", "train", "--workdir=a", "--distributed"]]
    status, calls, errors = launch("train.sbatch", "--workdir=a", SLURM_NTASKS="2", **nodes)
    assert (status, calls) == (2, []) and "--ntasks-per-node=4" in errors


@pytest.mark.parametrize(("status", "cancel", "requeues"), [("143", "", True), ("143", "1", False), ("1", "", False)])
def test_a_stopped_job_is_requeued_but_not_a_cancelled_or_failed_one(launch, status, cancel, requeues):
    exited, calls, _ = launch("train.sbatch", "--workdir=a", STATUS=status, CANCEL=cancel)
    assert exited == int(status)
    assert calls[1:] == [["scontrol", "requeue", "7"]] * requeues


def test_a_sweep_trains_each_line_in_a_folder_of_its_own(launch, tmp_path):
    (tmp_path / "grid").write_bytes(b"# Seeds\r\n--config.seed=1 --config.effort=0.5\r\n\r\n--config.seed=$(true)")
    status, calls, _ = launch("sweep.sh", "grid", "my runs", "--gpus-per-node=1", "--", AWKWARD)
    assert status == 0
    assert [call[2:] for call in calls] == [
        [AWKWARD, "--config.seed=1", "--config.effort=0.5", f"--workdir={tmp_path}/my runs/1"],
        [AWKWARD, "--config.seed=$(true)", f"--workdir={tmp_path}/my runs/2"],
    ]
    (tmp_path / "grid").write_text("--config.seed=3\n")
    status, calls, errors = launch("sweep.sh", "grid", "my runs", "--")
    assert (status, calls) == (2, []) and "another sweep" in errors


def test_only_the_stopped_task_of_an_array_is_requeued(launch):
    """The array's last task has the array's own id."""
    array = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"}
    assert launch("train.sbatch", "--workdir=a", STATUS="143", **array)[1][1:] == [["scontrol", "requeue", "7_3"]]


@pytest.mark.parametrize(("script", "verb"), [("train.sbatch", "train"), ("apply.sbatch", "denoise")])
def test_tasks_are_counted_where_slurm_leaves_that_out(launch, script, verb):
    _, calls, errors = launch(script, AWKWARD, SLURM_JOB_NUM_NODES="2", SLURM_NTASKS_PER_NODE="4")
    assert calls == [["denoise-jax", verb, AWKWARD, "--distributed"]] and "--ntasks=8" in errors


def test_tpu_workers_get_a_python_that_is_new_enough(launch):
    calls = launch("tpu_vm.sh", "my-tpu", "a-zone", "install", "file:///a b.whl")[1]
    assert calls[1][2:] == ["uv", "venv", "--allow-existing", "--python", "3.14", ".denoise-jax"]
    assert calls[2][-2:] == ["jax[tpu]", "denoise-jax[tfdata] @ file:///a b.whl"]


def test_training_on_a_tpu_outlives_ssh_and_starts_once(launch, tmp_path):
    def soon(condition):
        return any(condition() or time.sleep(0.02) for _ in range(500))

    def is_free():
        return not subprocess.run(["flock", "--nonblock", tmp_path / ".denoise-jax/lock", "true"]).returncode

    start = ("tpu_vm.sh", "my-tpu", "a-zone", "train", "--workdir=a", AWKWARD)
    try:
        assert launch(*start, LASTS="1")[0] == 0 and soon((tmp_path / "calls").read_text)
        assert json.loads((tmp_path / "calls").read_text())[1:] == ["train", "--distributed", "--workdir=a", AWKWARD]
        first = (tmp_path / ".denoise-jax/pid").read_text()
        launch(*start)
        time.sleep(0.3)
        assert not is_free() and (tmp_path / ".denoise-jax/pid").read_text() == first
    finally:
        launch("tpu_vm.sh", "my-tpu", "a-zone", "stop")
    assert soon(is_free)
