"""Prints what each MPI rank reads and holds, as the table in docs/performance.md."""

import os
import re
import subprocess

import inputs
from disk import OUT, clear_output
from harness import MB
from report import table
from sides import COMMAND

RANKS = 4
# A shell's count of bytes read includes its children's.
MEASURED = 'time -f "peak %M" "$@" 2>&1; grep rchar /proc/$$/io'


def measure(*arguments):
    """The most that any rank read, and the most memory that any held."""
    clear_output()
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(RANKS)]
    argv = [*mpirun, "sh", "-c", MEASURED, "sh", COMMAND.with_name("tfckpt-mpi"), *arguments]
    output = subprocess.check_output(argv, text=True)
    assert "non-zero" not in output, output
    read, peak = (max(map(int, re.findall(rf"{key} (\d+)", output))) for key in ("rchar:", "peak"))
    return read, peak * 1024


def main():
    table_path = inputs.sliced_table(2**21, 128, 1, 0)
    models = [inputs.model("usual", seed) for seed in range(3)]
    jobs = {
        "convert one 1 GB tensor": ([table_path], "convert", "-o", OUT / "out"),
        "verify it": ([table_path], "verify"),
        "average 3 models": (models, "average", "-o", OUT / "out"),
    }
    idle_read, idle_peak = measure("--version")
    lines = []
    for title, (sources, command, *options) in jobs.items():
        read, peak = measure(command, *sources, *options)
        total = sum(os.path.getsize(inputs.data_file(source)) for source in sources)
        lines.append(
            [title, f"{(read - idle_read) / total:.1%}", f"{(peak - idle_peak) / MB:.0f} MB"]
        )
    clear_output()
    print(table([f"On {RANKS} ranks", "Most read by a rank", "Memory above MPI's own"], lines))


if __name__ == "__main__":
    main()
