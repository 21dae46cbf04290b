import { useState } from "react";
import { call, path } from "../../api/client";
import { cache, useAction, useList } from "../../api/resources";
import type { Role, User } from "../../api/types";
import { time } from "../../format";
import { useMe } from "../../me";
import { Button, Confirm, Form, Input, Select } from "../../ui/controls";
import { Card } from "../../ui/layout";
import { Remove } from "../../ui/Remove";
import { Empty, Failure, Loaded } from "../../ui/states";
import { Table } from "../../ui/tables";

export const ROLES: Role[] = ["viewer", "editor", "admin"];
const LEVELS = [["", "default (live)"], "batch", "live", "strong"] as const;

export const useUsers = () => useList<User>("/v1/users", "users", 10_000);

/** The account may be the admin's own, or the first, so the session is looked at again. */
async function send(method: string, address: string, json?: object) {
  await call(method, address, { json });
  await cache.invalidateQueries({ queryKey: ["session"] });
}

export function Users() {
  const change = useAction(({ name, ...json }: { name: string; role?: string; read?: string }) =>
    send("PATCH", path`/v1/users/${name}`, json),
  );
  const actions = ({ name }: User) => (
    <div className="buttons">
      <SetPassword name={name} />
      <Remove verb="Remove" name={name} remove={() => send("DELETE", path`/v1/users/${name}`)}>
        <p>Their sessions and tokens stop working at once.</p>
      </Remove>
    </div>
  );
  return (
    <Card
      title="People"
      about="A viewer reads. An editor also writes events and their own definitions. An admin can do everything."
    >
      <Loaded query={useUsers()}>
        {(users) =>
          users.length ? (
            <Table
              label="People"
              rows={users}
              keyOf={({ name }) => name}
              columns={[
                { title: "Name", cell: ({ name }) => name },
                {
                  title: "Role",
                  cell: ({ name, role }) => (
                    <Select
                      bare
                      label={`Role of ${name}`}
                      value={role}
                      choices={ROLES}
                      onChange={(role) => change.mutate({ name, role })}
                    />
                  ),
                },
                {
                  title: "Read level",
                  cell: ({ name, read }) => (
                    <Select
                      bare
                      label={`Read level of ${name}`}
                      value={read ?? ""}
                      choices={LEVELS}
                      onChange={(read) => change.mutate({ name, read })}
                    />
                  ),
                },
                { title: "Added", remark: "UTC", cell: ({ created }) => <time>{time(created)}</time> },
                { title: "Actions", cell: actions },
              ]}
            />
          ) : (
            <Empty title="No accounts yet" />
          )
        }
      </Loaded>
      <Failure error={change.error} />
      <AddUser />
    </Card>
  );
}

function AddUser() {
  const { open } = useMe();
  const blank = { name: "", password: "", role: open ? "admin" : "viewer" };
  const [user, setUser] = useState(blank);
  const add = useAction(async () => {
    await call("POST", "/v1/users", { json: user });
    setUser(blank);
    await cache.invalidateQueries({ queryKey: ["session"] });
  });
  return (
    <Form aria-label="Add an account" onSubmit={() => add.mutate()}>
      <div className="row bottom">
        <Input label="Name" required value={user.name} onChange={(name) => setUser({ ...user, name })} />
        <Input
          label="Password"
          type="password"
          autoComplete="new-password"
          placeholder="8 characters or more"
          required
          minLength={8}
          value={user.password}
          onChange={(password) => setUser({ ...user, password })}
        />
        <Select
          label="Role"
          value={user.role}
          choices={open ? ["admin"] : ROLES}
          onChange={(role) => setUser({ ...user, role })}
        />
        <Button type="submit" className="primary" busy={add.isPending}>
          Add account
        </Button>
      </div>
      <Failure error={add.error} />
    </Form>
  );
}

function SetPassword({ name }: { name: string }) {
  const [password, setPassword] = useState<string>();
  const set = useAction(() => send("PATCH", path`/v1/users/${name}`, { password }));
  const close = () => {
    setPassword(undefined);
    set.reset();
  };
  const submit = () => set.mutate(undefined, { onSuccess: close });
  return (
    <>
      <Button className="quiet" aria-label={`Set the password of ${name}`} onClick={() => setPassword("")}>
        Set password
      </Button>
      {password !== undefined && (
        <Confirm
          title={`Set the password of ${name}`}
          action="Set password"
          busy={set.isPending}
          onClose={close}
          onConfirm={submit}
        >
          <Form onSubmit={submit}>
            <Input
              label="New password"
              hint="They are logged out everywhere."
              type="password"
              autoComplete="new-password"
              value={password}
              onChange={setPassword}
            />
          </Form>
          <Failure error={set.error} />
        </Confirm>
      )}
    </>
  );
}
