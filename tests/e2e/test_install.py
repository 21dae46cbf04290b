"""The release archive and the shell's completions."""

import hashlib
import subprocess

from harness import PATIENCE, REPOSITORY, Server, binary, wait_until


def test_the_release_archive_runs_a_demo_with_its_console_in_an_empty_folder(tmp_path):
    subprocess.run([REPOSITORY / "scripts/release", tmp_path / "out"], check=True, timeout=PATIENCE)
    [archive] = (tmp_path / "out").glob("brackish-*.tar.gz")
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert archive.with_name(f"{archive.name}.sha256").read_text().split() == [digest, archive.name]
    (tmp_path / "empty").mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", tmp_path / "empty"], check=True)
    [folder] = (tmp_path / "empty").iterdir()
    for name in "LICENSE", "docs/tutorial.md", "examples/flights/README.md", "completions/brackish.bash":
        assert (folder / name).stat().st_size > 0

    command = ["env", "-i", "-C", folder, f"TMPDIR={tmp_path}", "./brackish", "demo", "--listen", "127.0.0.1:0"]
    demo = Server(command, tmp_path / "demo.log")
    try:
        assert "<script" in demo.get("/").text
        wait_until(lambda: demo.sql("SELECT * FROM daily"), "page views")
    finally:
        demo.kill()


def test_bash_completes_commands_and_flags():
    def complete(*words):
        script = """source <("$0" completions bash); COMP_WORDS=(brackish "$@"); COMP_CWORD=$#
            _brackish brackish "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
        return subprocess.check_output(["bash", "-c", script, binary(), *words], text=True).split()

    assert complete("rec") == ["recompute"]
    assert complete("recompute", "--fu") == ["--full"]
