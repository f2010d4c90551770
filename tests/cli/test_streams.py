"""Commands under redirected, closed and terminal streams, and under signals."""

import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import discrim

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")

ROWS = "a,b,kind\n" + "0.1,1.5,p\n0.4,1.1,p\n0.3,1.9,p\n5.2,3.3,q\n5.9,3.1,q\n5.4,3.8,q\n"
COMMAND = [sys.executable, "-m", "discrim"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(ROWS)
    discrim.save(discrim.fit(*discrim.read_table("in.csv", "kind"), "lda"), "m.npz")
    return tmp_path


def shell(line):
    command = ["sh", "-c", f'"$@" {line}', "sh", *COMMAND]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "predict m.npz - -o in.csv < in.csv",
        "predict m.npz in.csv >> in.csv",
        "predict m.npz - < in.csv >> in.csv",
        "predict m.npz in.csv -o link.csv",
        "fit in.csv -l kind >> in.csv",
        "show m.npz >> m.npz",
    ],
)
def test_an_input_is_never_overwritten(folder, line):
    (folder / "link.csv").hardlink_to("in.csv")
    before = contents(folder)
    result = shell(line)
    assert (result.returncode, contents(folder)) == (1, before)
    assert "would overwrite the input" in result.stderr


def test_closed_standard_error_leaves_the_rows_alone():
    result = shell("predict m.npz in.csv 2>&-")
    assert result.returncode == 0
    assert pl.read_csv(result.stdout.encode())["predicted"].to_list() == list("pppqqq")


def test_closed_standard_output_does_not_stop_a_file():
    result = shell("predict m.npz in.csv -o out.csv >&-")
    assert (result.returncode, result.stderr) == (0, "Wrote out.csv.\n")
    assert pl.read_csv("out.csv")["predicted"].to_list() == list("pppqqq")


@pytest.mark.parametrize(("rest", "stream"), [("in.csv >&-", "output"), ("- <&-", "input")])
def test_a_closed_stream_that_is_needed_gets_one_message(rest, stream):
    result = shell(f"predict m.npz {rest}")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"Standard {stream} is closed" in result.stderr


@pytest.mark.parametrize(("name", "output"), [("SIGTERM", "out.csv"), ("SIGHUP", "out.parquet")])
def test_termination_leaves_the_old_output_and_nothing_else(folder, name, output):
    (folder / output).write_text("old")
    before, number = contents(folder), getattr(signal, name)
    with subprocess.Popen(
        [*COMMAND, "predict", "m.npz", "-", "-o", output],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        # The pipe stays open, so the command waits for more rows with its output half written.
        process.stdin.write((ROWS + ROWS.partition("\n")[2] * 20_000).encode())
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while not list(folder.glob(".*")):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        process.send_signal(number)
    assert (process.returncode, contents(folder)) == (128 + number, before)


def test_control_characters_are_spelled_out_on_a_terminal_and_kept_in_a_pipe(folder):
    import pty

    (folder / "odd.csv").write_text("a,b,\x1b[1mnote\n0.2,1.4,\x1b[2Jx\x9by\n", encoding="utf-8")
    screen, terminal = pty.openpty()
    subprocess.run([*COMMAND, "predict", "m.npz", "odd.csv"], stdout=terminal, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(terminal)
    os.close(screen)
    assert [line.split(",")[0] for line in shown.splitlines()] == [r"\x1b[1mnote", r"\x1b[2Jx\x9by"]
    assert "\x1b[2Jx" in shell("predict m.npz odd.csv").stdout
