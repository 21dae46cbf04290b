import { call, path, unchanged } from "../../api/client";
import { useAction } from "../../api/resources";
import type { Saved } from "../../api/types";
import { Conflict, LostRace, racing } from "../../editing/Conflict";
import { useMe } from "../../me";
import { go } from "../../route";
import { Button, Check, Form, Input } from "../../ui/controls";
import { Remove } from "../../ui/Remove";
import { Failure, Notice } from "../../ui/states";
import type { QueryDraft } from "./Query";

interface Props {
  draft: QueryDraft;
  onChange: (part: Partial<QueryDraft>) => void;
  /** The draft is done with, and this is the saved version to go on from. */
  onSettle: (base?: Saved) => void;
}

export function SaveQuery({ draft, onChange, onSettle }: Props) {
  const me = useMe();
  const { base, sql, read, pinned, spec } = draft;
  const name = draft.name === base?.name ? base.name : draft.name.trim();
  const address = path`/v1/queries/${name}`;
  /** Under another name it is a copy, and the original stays. */
  const same = base?.name === name ? base : undefined;
  const isOthers = same && !me.mayChange(same.owner);

  const save = useAction(async (etag: string | undefined) => {
    if (!sql.trim()) throw new Error("Write a query first.");
    // A browser would read one or two dots as a step in the address.
    if (/^\.{0,2}$/.test(name)) throw new Error("Give the query a name.");
    const saved = await racing(
      address,
      call<Saved>("PUT", address, { json: { sql, read, pinned, chart: spec }, headers: unchanged(etag) }),
    );
    onSettle(same ? saved : base);
    return saved;
  });
  const submit = (etag: string | undefined) => save.mutate(etag, { onSuccess: () => go("query", "saved", name) });
  const theirs = save.error instanceof LostRace ? (save.error.theirs as Saved | null) : undefined;

  return (
    <Form className="card stack" aria-label="Save the query" onSubmit={() => submit(same?.etag)}>
      <div className="spread bottom">
        <div className="row bottom">
          <Input
            label="Name"
            size={32}
            value={draft.name}
            onChange={(name) => {
              save.reset();
              onChange({ name });
            }}
          />
          <Check label="Pin to the dashboard" checked={pinned} onChange={(pinned) => onChange({ pinned })} />
          <Button type="submit" disabled={isOthers} busy={save.isPending}>
            {base && !same ? "Save a copy" : "Save"}
          </Button>
        </div>
        {same && !isOthers && (
          <Remove
            verb="Delete"
            name={name}
            remove={async () => {
              await call("DELETE", address, { headers: unchanged(same.etag) });
              onSettle(same);
              go("query");
            }}
          >
            <p>It goes for everyone, and from the dashboard too.</p>
          </Remove>
        )}
      </div>
      {isOthers && <small>This query belongs to {same.owner}. Change the name to save a copy of your own.</small>}
      {theirs === undefined ? (
        <Failure error={save.error} />
      ) : same ? (
        <Conflict
          name={name}
          theirs={theirs}
          onKeepMine={() => submit(theirs?.etag)}
          onTakeTheirs={(saved) => {
            save.reset();
            onSettle(saved);
          }}
        />
      ) : (
        <Failure error="A saved query has that name. Choose another." />
      )}
      {save.data && save.data.sql === sql && save.data.pinned === pinned && <Notice tone="good">Saved.</Notice>}
    </Form>
  );
}
