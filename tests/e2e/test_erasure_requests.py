"""What `brackish erase` takes, counts and refuses."""

import pytest
from clients import shared_project
from forgetting import ANN, BOB, OTHERS, SUBJECTS, VISITS, counts, each, found, visit, visits


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    """No test may erase anything from it."""
    with shared_project(tmp_path_factory, VISITS) as project:
        project.ingest("visits", [*visits(0, 14), visit(14, "Doe, Jane")])
        yield project
        assert counts(project) == each(2, SUBJECTS + OTHERS) | {"Doe, Jane": 1}
        assert project.status()["erasures"] == {"finished": 0, "pending": 0}


def test_a_dry_run_counts_the_values_of_a_spreadsheet_s_file_and_of_the_command(untouched):
    file = f'\ufeff{ANN}\r\n\r\nnobody\r\n"Doe, Jane",\r\n {ANN} \r\n'
    text = untouched.run("erase", BOB, "--from", "-", "--dry-run", stdin=file).stdout
    assert "4 subjects. Nothing was erased" in text and "`visits`: 5 records" in text
    assert "No record matched 1 subject." in text


def test_a_value_in_quotes_is_taken_as_it_is_and_another_spelling_is_counted(untouched):
    text = untouched.run("erase", "--from", "-", "--dry-run", stdin=f'" {ANN}"\n"a;b"\n{BOB.upper()}\n').stdout
    assert "`visits`: 0 records" in text and "No record matched 3 subjects." in text


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\n", "no value"),
        (f"{BOB}\n{ANN},Ann\n".encode(), "row 2"),
        (f"{ANN};Ann\n".encode(), "row 1"),
        (f'"{ANN}\n{BOB}\n'.encode(), "open quote"),
        (f"{ANN}\nZoë\n".encode("windows-1252"), "UTF-8"),
        (f"{ANN}\n---\n".encode(), "subject 2 has no letter"),
        (ANN.encode() * 100, "1024 bytes"),
        (b"a\n" * 100_001, "100000 subjects"),
    ],
    ids=["empty", "columns", "semicolons", "open quote", "encoding", "no letter", "long", "many"],
)
def test_a_doubtful_file_is_refused_with_no_value_in_the_message(untouched, content, words):
    message = untouched.refusal("erase", "--from", untouched.write("subjects.csv", content))
    assert words in message and ANN not in message


def test_no_values_and_a_paused_stream_are_refused(untouched):
    assert "no erasure is waiting" in untouched.refusal("erase")
    untouched.run("pause", "visits")
    message = untouched.refusal("erase", ANN)
    untouched.run("resume", "visits")
    assert "brackish resume visits" in message


@pytest.mark.parametrize(("column", "words"), [("nobody", "nobody"), ("at", "TEXT")])
def test_a_subject_is_a_column_of_text_or_of_whole_numbers(project, column, words):
    project.write("project.sql", VISITS.replace("subject = 'email'", f"subject = '{column}'"))
    assert words in project.refusal("apply")


def test_thousands_go_from_a_file_and_those_who_only_look_alike_stay(project):
    project.apply(VISITS + "CREATE STREAM logins (account BIGINT, tries INT) WITH (subject = 'account');")
    emails = [f"zq7xk{number}@example.org" for number in range(3000)]
    alike = ["jozq7xk1@example.org", "zq7xk1@example.org.uk", "zq7xk3000@example.org"]
    project.ingest("visits", [visit(number, email) for number, email in enumerate(emails + alike)])
    project.ingest("logins", [{"account": 42, "tries": 1}, {"account": "42"}, {"account": 420, "tries": 42}])

    receipt = project.run("erase", "42", "--from", project.write("subjects.txt", "\n".join(emails))).stdout

    assert "3,001 subjects" in receipt and "`visits`: 3,000 records" in receipt and "`logins`: 2 records" in receipt
    assert counts(project) == each(1, alike)
    assert project.sql("SELECT * FROM logins") == [{"account": 420, "tries": 42}]
    assert found(project, ["zq7xk2"]) == []


def test_a_mention_that_is_not_the_subject_s_own_stays_and_the_receipt_says_where(project):
    project.write("staff.csv", f"email\n{ANN}\n")
    others = "CREATE STREAM notes (note TEXT); CREATE TABLE staff (email TEXT) WITH (file = 'staff.csv');"
    project.apply(VISITS + others)
    project.ingest("visits", [visit(0, ANN), visit(1, BOB, page=f"/invite/{ANN}")])
    project.ingest("notes", [{"note": f"Call {ANN}."}])

    receipt = project.run("erase", ANN).stdout

    assert counts(project) == {BOB: 1}
    assert "found nothing" not in receipt and ANN not in receipt
    for place in "1 record of `visits`, whose subject is someone else", "1 record of `notes`", "the table `staff`":
        assert place in receipt
