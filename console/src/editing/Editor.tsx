// Edits any definition, as a form or as SQL, and takes it through checking, saving, races and losses.

import { type ReactNode, useState } from "react";
import { call, path, unchanged } from "../api/client";
import { useAction } from "../api/resources";
import type { Applied, Definition, Tested } from "../api/types";
import { useMe } from "../me";
import { go, NEW, useRoute } from "../route";
import { checkName, definedName } from "../sql/statements";
import { Incomplete } from "../sql/text";
import { Button, Form, Input } from "../ui/controls";
import { Code } from "../ui/layout";
import { isLossy, Losses } from "../ui/Losses";
import { SqlEditor } from "../ui/SqlEditor";
import { Failure, Message, Messages, Notice } from "../ui/states";
import { Conflict, LostRace, racing } from "./Conflict";
import { DeleteDefinition } from "./DeleteDefinition";
import { useDraft } from "./drafts";

/** How one kind of definition is shown as a form. */
export interface FormKind<F> {
  blank: F;
  /** Null if the form cannot say all that the definition does. */
  read: (definition: Definition) => F | null;
  /** Throws `Incomplete`. */
  write: (name: string, form: F) => string;
  fields: (form: F, change: (form: F) => void, nameField: ReactNode) => ReactNode;
}

interface Draft<F> {
  /** The version that the editing began from. */
  base: Definition | undefined;
  name: string;
  /** Null while it is edited as `text`. */
  form: F | null;
  text: string;
}

interface Props<F> {
  /** Absent for a new one. */
  definition?: Definition;
  kind?: FormKind<F>;
  /** The SQL that a new one starts from, where there is no form. */
  template?: string;
  /** A source, a sink or an alert can be tested, and is created stopped. */
  isConnector?: boolean;
}

/** The value, or what the form still lacks. */
export function attempt<T>(write: () => T): T | Incomplete {
  try {
    return write();
  } catch (error) {
    if (error instanceof Incomplete) return error;
    throw error;
  }
}

export function Editor<F>({ definition, kind, template = "", isConnector = false }: Props<F>) {
  const [page = ""] = useRoute();
  const me = useMe();
  const open = (base: Definition | undefined): Draft<F> => ({
    base,
    name: base?.name ?? "",
    form: (base ? kind?.read(base) : kind?.blank) ?? null,
    text: base?.sql ?? template,
  });
  const { draft, isDirty, edit, settle } = useDraft(`${page}/${definition?.name ?? NEW}`, () => open(definition));
  const { base, form } = draft;
  // With nothing unsaved, it follows what others save.
  const [seen, setSeen] = useState(definition?.etag);
  if (definition?.etag !== seen) {
    setSeen(definition?.etag);
    if (!isDirty && definition?.etag !== base?.etag) settle(open(definition));
  }
  const canEdit = definition?.editable ?? me.canEdit;

  const statement = () => {
    const name = base?.name ?? (form === null ? definedName(draft.text) : draft.name);
    checkName(name);
    return { name, sql: form !== null && kind ? kind.write(name, form) : draft.text };
  };

  const write = useAction(
    async ({ etag, dryRun = false, acceptLoss = false }: { etag?: string; dryRun?: boolean; acceptLoss?: boolean }) => {
      const { name, sql } = statement();
      const address = path`/v1/definitions/${name}`;
      const flags = path`?dry_run=${dryRun}&accept_loss=${acceptLoss}&paused=${isConnector && !etag}`;
      const applied = await racing(
        address,
        call<Applied>("PUT", address + flags, { json: { sql }, headers: unchanged(etag) }),
      );
      if (!dryRun) settle(open(base && (applied.definition ?? base)));
      return { ...applied, name, dryRun };
    },
  );
  const test = useAction(() => {
    const { name, sql } = statement();
    return call<Tested>("POST", path`/v1/definitions/${name}/test`, { json: { sql } });
  });

  const [isSaving, setSaving] = useState(false);
  const submit = (how: Parameters<typeof write.mutate>[0]) => {
    test.reset();
    setSaving(!how.dryRun);
    write.mutate(how, {
      onSuccess: ({ name, dryRun }) => {
        if (!base && !dryRun) go(page, name);
      },
      onSettled: () => setSaving(false),
    });
  };
  const clear = () => {
    if (!write.isPending) write.reset();
    test.reset();
  };
  // What is typed during a save would be replaced by the saved version.
  const change = (part: Partial<Draft<F>>) => {
    if (isSaving) return;
    clear();
    edit({ ...draft, ...part });
  };
  const restart = (from: Definition | undefined) => {
    clear();
    settle(open(from));
  };

  const written = form !== null && kind ? attempt(() => kind.write(draft.name || "unnamed", form)) : draft.text;
  const nameField = !base && (
    <Input
      label="Name"
      hint="Lower-case letters, digits, _ and -"
      value={draft.name}
      onChange={(name) => change({ name })}
    />
  );

  return (
    <Form noValidate onSubmit={() => submit({ etag: base?.etag })}>
      {base?.file && canEdit && (
        <Notice>
          This comes from <code>{base.file}</code>. A change here lasts until the project's files are next applied.
        </Notice>
      )}
      {form !== null && kind ? (
        <>
          <fieldset className="stack" disabled={!canEdit}>
            {kind.fields(form, (form) => change({ form }), nameField)}
          </fieldset>
          <div className="stack tight">
            <div className="spread">
              <h3>SQL</h3>
              {canEdit && typeof written === "string" && (
                <Button
                  className="quiet"
                  onClick={() => change({ form: null, text: base && !isDirty ? base.sql : written })}
                >
                  Edit as SQL
                </Button>
              )}
            </div>
            {typeof written === "string" ? (
              <Code label="SQL">{written}</Code>
            ) : (
              <p className="muted">{written.message}</p>
            )}
          </div>
        </>
      ) : (
        <SqlEditor
          label="Definition"
          value={draft.text}
          readOnly={!canEdit || isSaving}
          onChange={(text) => change({ text })}
        />
      )}

      {write.error instanceof LostRace ? (
        base ? (
          <Conflict
            name={base.name}
            theirs={write.error.theirs as Definition | null}
            onKeepMine={() => submit({ etag: (write.error as LostRace<Definition>).theirs?.etag })}
            onTakeTheirs={restart}
          />
        ) : (
          <Failure error="That name is taken. Choose another." />
        )
      ) : isLossy(write.error) ? (
        <Losses
          losses={write.error.losses}
          verb="Save"
          onAccept={() => submit({ etag: write.variables?.etag, acceptLoss: true })}
        />
      ) : (
        <Failure error={write.error ?? test.error} />
      )}
      {write.data && <Outcome applied={write.data} dryRun={write.data.dryRun} />}
      {test.data && <TestResult tested={test.data} />}

      {canEdit ? (
        <div className="spread">
          <div className="row">
            <Button type="submit" className="primary" busy={isSaving}>
              {base ? "Save" : "Create"}
            </Button>
            {isConnector ? (
              <Button
                busy={test.isPending}
                onClick={() => {
                  clear();
                  test.mutate();
                }}
              >
                Test
              </Button>
            ) : (
              <Button
                busy={write.isPending && !isSaving}
                onClick={() => {
                  if (!isSaving) submit({ etag: base?.etag, dryRun: true });
                }}
              >
                Check
              </Button>
            )}
            {isSaving && <small role="status">Saving. It is live once the views have caught up.</small>}
            {isDirty && !isSaving && (
              <Button className="quiet" onClick={() => restart(definition)}>
                Discard changes
              </Button>
            )}
          </div>
          {definition && (
            <DeleteDefinition
              definition={definition}
              onDeleted={() => {
                restart(definition);
                go(page);
              }}
            />
          )}
        </div>
      ) : (
        <p className="muted">
          {me.canEdit ? "Only its owner or an admin can change this." : "Your role can read this, and not change it."}
        </p>
      )}
    </Form>
  );
}

const Outcome = ({ applied, dryRun }: { applied: Applied; dryRun: boolean }) => (
  <Notice tone={dryRun && applied.losses.length ? "warn" : "good"}>
    <strong>{dryRun ? "No mistakes. Nothing is saved yet." : `Saved as revision ${applied.revision}.`}</strong>
    <Messages texts={[...(dryRun ? applied.losses : []), ...applied.warnings]} />
    {dryRun && applied.report && (
      <Code isReport label="What would change">
        {applied.report}
      </Code>
    )}
  </Notice>
);

const TestResult = ({ tested }: { tested: Tested }) => (
  <Notice tone={tested.ok ? "good" : "bad"}>
    <p>
      <strong>The test {tested.ok ? "passed" : "failed"}.</strong> <Message text={tested.message} />
    </p>
    {tested.sample.length > 0 && <Code label="Sample">{tested.sample.join("\n")}</Code>}
  </Notice>
);
