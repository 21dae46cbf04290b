import { useState } from "react";
import { call, path } from "../../api/client";
import { cache, useAction } from "../../api/resources";
import { useMe } from "../../me";
import { Button, Form, Input } from "../../ui/controls";
import { Card, Page } from "../../ui/layout";
import { Failure, Notice } from "../../ui/states";
import { Tokens } from "./Tokens";
import { Users } from "./Users";

export function Accounts() {
  const me = useMe();
  return (
    <Page title="Accounts" about="People log in with a password. Programs use a token.">
      {me.open && (
        <Notice>
          There are no accounts, so anyone on this machine is an admin. The first account must be an admin. Once it
          exists, everyone has to log in.
        </Notice>
      )}
      {me.isAdmin && <Users />}
      {!me.open && <Tokens />}
      {!me.open && <OwnPassword name={me.name} />}
    </Page>
  );
}

function OwnPassword({ name }: { name: string }) {
  const [current, setCurrent] = useState("");
  const [password, setPassword] = useState("");
  const change = useAction(async () => {
    await call("PATCH", path`/v1/users/${name}`, { json: { password, current_password: current } });
    setCurrent("");
    setPassword("");
    await cache.invalidateQueries({ queryKey: ["session"] });
  });
  return (
    <Card title="Your password" about="Changing it logs you out everywhere. Your tokens go on working.">
      <Form onSubmit={() => change.mutate()}>
        <div className="row bottom">
          <Input
            label="Current password"
            type="password"
            autoComplete="current-password"
            required
            value={current}
            onChange={setCurrent}
          />
          <Input
            label="New password"
            type="password"
            autoComplete="new-password"
            required
            minLength={8}
            value={password}
            onChange={setPassword}
          />
          <Button type="submit" busy={change.isPending}>
            Change password
          </Button>
        </div>
        <Failure error={change.error} />
      </Form>
    </Card>
  );
}
