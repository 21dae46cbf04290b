import { Pin, Play, Plus } from "lucide-react";
import { useState } from "react";
import { useAnswer } from "../../api/answers";
import { isConnector, named, useDefinitions, useSavedQueries } from "../../api/resources";
import type { Saved } from "../../api/types";
import { readSpec, type Spec } from "../../charts/spec";
import { useDraft } from "../../editing/drafts";
import { useMe } from "../../me";
import { href, useRoute } from "../../route";
import { quoteName } from "../../sql/text";
import { Button, Check, Switch } from "../../ui/controls";
import { useKept } from "../../ui/hooks";
import { Page } from "../../ui/layout";
import { SqlEditor } from "../../ui/SqlEditor";
import { Empty, Loaded } from "../../ui/states";
import { Result } from "./Result";
import { SaveQuery } from "./SaveQuery";

export interface QueryDraft {
  /** The saved version that the editing began from. */
  base?: Saved;
  name: string;
  sql: string;
  read: string;
  pinned: boolean;
  spec: Spec;
}

const LEVELS: Partial<Record<string, string>> = {
  batch: "The last recompute alone",
  live: "The batch view and the links so far",
  strong: "Every record that has arrived",
};

export const selectAll = (name: string) => `SELECT * FROM ${quoteName(name)} LIMIT 100`;

export const QueryLink = ({ name }: { name: string }) => (
  <a className="button" href={href("query", "sql", selectAll(name))}>
    Query
  </a>
);

export function Query() {
  const [, how, text = ""] = useRoute();
  const [saved, definitions] = [useSavedQueries(), useDefinitions()];
  const readable = definitions.data?.filter((one) => !isConnector(one) && one.kind !== "model") ?? [];
  const link = (to: string, isOpen: boolean) => ({ href: to, "aria-current": isOpen ? ("page" as const) : undefined });
  return (
    <Page
      title="Query"
      about="Ask in SQL. The answer keeps up with the events."
      actions={
        how && (
          <a className="button" href={href("query")}>
            <Plus />
            New query
          </a>
        )
      }
    >
      <div className="split list-last">
        {how === "saved" ? (
          <div className="stack">
            <Loaded query={saved}>{(all) => <SavedQuery key={text} found={named(all, text)} />}</Loaded>
          </div>
        ) : (
          <Workbench key={text} id={`sql/${text}`} sql={text} />
        )}
        <nav className="list" aria-label="Queries and tables">
          <div>
            <p>Saved queries</p>
            <Loaded query={saved}>
              {(all) =>
                all.length ? (
                  all.map(({ name, pinned }) => (
                    <a key={name} {...link(href("query", "saved", name), how === "saved" && text === name)}>
                      <bdi title={name}>{name}</bdi>{" "}
                      {pinned && <Pin className="muted" role="img" aria-label="pinned" />}
                    </a>
                  ))
                ) : (
                  <small>None yet</small>
                )
              }
            </Loaded>
          </div>
          {readable.length > 0 && (
            <div>
              <p>Streams and views</p>
              {readable.map(({ name, columns }) => (
                <a
                  key={name}
                  title={columns.map((column) => column.name).join(", ")}
                  {...link(href("query", "sql", selectAll(name)), text === selectAll(name))}
                >
                  <span>{name}</span>
                </a>
              ))}
            </div>
          )}
        </nav>
      </div>
    </Page>
  );
}

function SavedQuery({ found }: { found: Saved | undefined }) {
  const saved = useKept(found);
  if (!saved)
    return (
      <div className="card">
        <Empty title="There is no such query">It may have been deleted.</Empty>
      </div>
    );
  return <Workbench id={`saved/${saved.name}`} sql={saved.sql} saved={saved} />;
}

function Workbench({ id, sql, saved }: { id: string; sql: string; saved?: Saved }) {
  const me = useMe();
  const open = (base?: Saved): QueryDraft => ({
    base,
    name: base?.name ?? "",
    sql: base?.sql ?? sql,
    read: base?.read ?? me.read ?? "live",
    pinned: base?.pinned ?? false,
    spec: readSpec(base?.chart),
  });
  const { draft, edit, settle } = useDraft(`query/${id}`, () => open(saved));
  const change = (part: Partial<QueryDraft>) => edit({ ...draft, ...part });
  const [asked, setAsked] = useState(sql);
  const [isLive, setLive] = useState(true);
  const { read, spec } = draft;
  const answer = useAnswer(asked.trim() ? { sql: asked, read } : null, {
    every: isLive && 1000,
    split: spec.split && spec.type !== "table",
  });

  const run = () => {
    if (draft.sql !== asked) setAsked(draft.sql);
    else if (asked.trim()) void answer.refetch();
  };
  const levels = [...new Set([...Object.keys(LEVELS), read])];
  return (
    <div className="stack">
      <div className="card stack">
        <SqlEditor label="Query" value={draft.sql} onChange={(sql) => change({ sql })} onRun={run} />
        <div className="spread">
          <div className="row">
            <Button className="primary" icon={Play} title="Ctrl+Enter" onClick={run}>
              Run
            </Button>
            <Switch
              label="Read level"
              value={read}
              choices={levels.map((level) => [level, level])}
              onChange={(read) => change({ read })}
            />
            <small>{LEVELS[read]}</small>
          </div>
          <Check label="Keep updating" checked={isLive} onChange={setLive} />
        </div>
      </div>
      <section className="card stack" aria-label="Answer">
        {asked.trim() ? (
          <Loaded key={asked} query={answer}>
            {(answer) => (
              <Result answer={answer} name={draft.name || "query"} spec={spec} onSpec={(spec) => change({ spec })} />
            )}
          </Loaded>
        ) : (
          <Empty title="No answer yet">
            Write a query and press Ctrl+Enter, or pick a stream or a view from the list.
          </Empty>
        )}
      </section>
      {me.canEdit && (
        <SaveQuery
          draft={draft}
          onChange={change}
          onSettle={(base) => {
            const next = open(base);
            settle(next);
            setAsked(next.sql);
          }}
        />
      )}
    </div>
  );
}
