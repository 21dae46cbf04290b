"""A process keeps the accounts that it last read while S3 is down, and must not take damage for an outage."""

import json

from clients import COUNT, Client, add_token, add_user, problem
from harness import wait_until
from sales import SQL
from services import unique


def test_a_revoked_token_stays_revoked_while_the_newest_accounts_are_damaged(project, services, s3):
    prefix, bucket = unique(), services["s3"]["bucket"]
    project.apply(SQL, services.s3_settings(prefix))
    add_user(project, "ann", "admin")
    token = add_token(project, "ann")
    project.run("token", "revoke", json.loads(project.run("token", "list", "--json").stdout)[0]["id"])
    newest = {"Bucket": bucket, "Key": f"{prefix}/catalog/accounts/0000000003.json"}
    intact = s3.get_object(**newest)["Body"].read()
    running = Client(project.up("serving"), token)
    problem(running.ask(COUNT), 401)

    def wait_for(status):
        wait_until(lambda: running.ask(COUNT).status_code == status, f"the answer {status}", 20)

    s3.delete_object(**newest)
    assert "0000000003.json is missing" in problem(Client(project.up("serving"), token).ask(COUNT), 503)
    wait_for(503)
    s3.put_object(**newest, Body=intact)
    wait_for(401)

    # As if a change that this process has not seen yet was damaged.
    s3.put_object(Bucket=bucket, Key=f"{prefix}/catalog/accounts/0000000004.json", Body=intact[:100])
    wait_for(503)
