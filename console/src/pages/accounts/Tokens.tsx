import { useState } from "react";
import { call, path } from "../../api/client";
import { useAction, useDefinitions, useList } from "../../api/resources";
import type { CreatedToken, Token } from "../../api/types";
import { time } from "../../format";
import { useMe } from "../../me";
import { Button, Form, Input, Select } from "../../ui/controls";
import { Card, Code } from "../../ui/layout";
import { Remove } from "../../ui/Remove";
import { Empty, Failure, Loaded, Notice } from "../../ui/states";
import { Table } from "../../ui/tables";
import { streamNames } from "../connectors/Connectors";
import { ROLES, useUsers } from "./Users";

const LIFETIMES = [
  ["1d", "in a day"],
  ["30d", "in 30 days"],
  ["365d", "in a year"],
  ["", "never"],
] as const;

export function Tokens() {
  const revoke = ({ id, name }: Token) => (
    <Remove verb="Revoke" name={name} remove={() => call("DELETE", path`/v1/tokens/${id}`)}>
      <p>Programs that use it are refused from now on.</p>
    </Remove>
  );
  return (
    <Card title="Tokens" about="For the HTTP API, the command line and the Postgres port.">
      <Loaded query={useList<Token>("/v1/tokens", "tokens", 10_000)}>
        {(tokens) =>
          tokens.length ? (
            <Table
              label="Tokens"
              rows={tokens}
              keyOf={({ id }) => id}
              columns={[
                { title: "Name", cell: ({ name }) => <bdi className="value">{name}</bdi> },
                { title: "Account", cell: ({ user }) => user },
                {
                  title: "May",
                  cell: ({ role, streams }) => (streams ? `only write to ${streams.join(", ")}` : `act as ${role}`),
                },
                {
                  title: "Expires",
                  remark: "UTC",
                  cell: ({ expires }) => (expires ? <time>{time(expires)}</time> : "never"),
                },
                { title: "Actions", cell: revoke },
              ]}
            />
          ) : (
            <Empty title="No tokens yet" />
          )
        }
      </Loaded>
      <AddToken />
    </Card>
  );
}

function AccountChoice(field: { value: string; onChange: (user: string) => void }) {
  return <Select label="Account" choices={useUsers().data?.map(({ name }) => name) ?? []} {...field} />;
}

function AddToken() {
  const me = useMe();
  const [form, setForm] = useState({ name: "", user: me.name, scope: "role viewer", lifetime: "30d" });
  const field = (key: keyof typeof form) => ({
    value: form[key],
    onChange: (value: string) => setForm({ ...form, [key]: value }),
  });
  const streams = streamNames(useDefinitions().data ?? []);
  const scopes = [
    ...ROLES.slice(0, ROLES.indexOf(me.role) + 1).map((role) => [`role ${role}`, `act as ${role}`] as const),
    ...(me.canEdit ? streams : []).map((stream) => [`stream ${stream}`, `only write to ${stream}`] as const),
  ];
  const add = useAction(async () => {
    const [limit, value] = form.scope.split(" ");
    const json = {
      name: form.name,
      user: form.user === me.name ? undefined : form.user,
      expires_in: form.lifetime || undefined,
      ...(limit === "role" ? { role: value } : { streams: [value] }),
    };
    const made = await call<CreatedToken>("POST", "/v1/tokens", { json });
    setForm({ ...form, name: "" });
    return made;
  });
  return (
    <Form aria-label="Create a token" onSubmit={() => add.mutate()}>
      <div className="row bottom">
        <Input label="Name" required {...field("name")} />
        {me.isAdmin && <AccountChoice {...field("user")} />}
        <Select label="May" choices={scopes} {...field("scope")} />
        <Select label="Expires" choices={LIFETIMES} {...field("lifetime")} />
        <Button type="submit" className="primary" busy={add.isPending}>
          Create token
        </Button>
      </div>
      <Failure error={add.error} />
      {add.data && (
        <Notice tone="good">
          <strong>Copy the token now. It is not shown again.</strong>
          <div className="secret">
            <Code label="New token">{add.data.token}</Code>
          </div>
        </Notice>
      )}
    </Form>
  );
}
