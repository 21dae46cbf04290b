/** What the page does when the server fails it, or wants to know who is asking. */

import { call, isSignedOut } from "./brackish";
import { cause, find, say } from "./dom";

export function report(error: unknown): void {
  if (isSignedOut(error)) askToSignIn();
  else say("#problem", `The page is not up to date: ${cause(error)}.`);
}

function askToSignIn(): void {
  const form = find("#sign-in", HTMLFormElement);
  form.hidden = false;
  find("#application", HTMLElement).hidden = true;
  say("#problem", "");
  say("#moment", "");
  form.onsubmit = (event) => {
    event.preventDefault();
    const [name, password] = ["#name", "#password"].map((field) => find(field, HTMLInputElement).value);
    call("v1/session", { name, password }).then(
      () => location.reload(),
      (error: unknown) => {
        const why = isSignedOut(error) ? "the name or the password is wrong" : cause(error);
        say("#sign-in-problem", `Not signed in: ${why}.`);
      },
    );
  };
}
