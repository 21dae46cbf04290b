import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { call } from "../api/client";
import { cache } from "../api/resources";
import type { Me } from "../api/types";
import logo from "../logo.svg";
import { Button, Form, Input } from "../ui/controls";
import { Failure, Notice } from "../ui/states";

export function Login({ hasEnded }: { hasEnded: boolean }) {
  const [name, setName] = useState("");
  const [password, setPassword] = useState("");
  const logIn = useMutation({
    mutationFn: () => call<Me>("POST", "/v1/session", { json: { name: name.trim(), password } }),
    onSuccess: async (me) => {
      // A look at the session that began before the login would end it again.
      await cache.cancelQueries({ queryKey: ["session"] });
      cache.setQueryData(["session"], me);
    },
  });
  return (
    <Form className="card stack" onSubmit={() => logIn.mutate()}>
      <h1 className="brand">
        <img src={logo} alt="" />
        Log in to Brackish
      </h1>
      {hasEnded && <Notice>Your session has ended. Log in again to go on where you were.</Notice>}
      <Input label="Name" autoComplete="username" autoFocus required value={name} onChange={setName} />
      <Input
        label="Password"
        type="password"
        autoComplete="current-password"
        required
        value={password}
        onChange={setPassword}
      />
      <Failure error={logIn.error} />
      <Button type="submit" className="primary" busy={logIn.isPending}>
        Log in
      </Button>
      <small>No account? An admin can add one for you.</small>
    </Form>
  );
}
