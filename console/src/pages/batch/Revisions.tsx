import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useAnswer } from "../../api/answers";
import { call } from "../../api/client";
import { useAction } from "../../api/resources";
import type { Applied, Row } from "../../api/types";
import { plain, time } from "../../format";
import { useMe } from "../../me";
import { Button, Confirm } from "../../ui/controls";
import { Badge, Card, Code } from "../../ui/layout";
import { Empty, Failure, Loaded, Messages, Notice } from "../../ui/states";
import { Table } from "../../ui/tables";

const REVISIONS =
  "SELECT revision, applied_at, author, changes, restores, is_live FROM system.revisions ORDER BY revision DESC LIMIT 100";

function describe({ changes, restores }: Row) {
  const list = Array.isArray(changes) ? changes.map(plain).join(", ") : plain(changes);
  return restores === null ? list : `Back to revision ${plain(restores)}: ${list}`;
}

export function Revisions() {
  const { isAdmin } = useMe();
  const revisions = useAnswer({ sql: REVISIONS, read: "live" }, { every: 3000 });
  const [target, setTarget] = useState<number>();
  const [done, setDone] = useState<string>();
  const action = ({ revision, is_live }: Row) =>
    is_live ? (
      <Badge tone="good">in force</Badge>
    ) : (
      isAdmin && (
        <Button
          className="quiet"
          aria-label={`Roll back to revision ${plain(revision)}`}
          onClick={() => setTarget(Number(revision))}
        >
          Roll back to this
        </Button>
      )
    );
  return (
    <Card
      title="Revisions"
      about="Every change to the definitions. A rollback applies an earlier one to all events, and can itself be undone."
    >
      {done && <Notice tone="good">{done}</Notice>}
      <Loaded query={revisions}>
        {({ rows }) =>
          rows.length ? (
            <Table
              label="Revisions"
              rows={rows}
              keyOf={(row) => plain(row.revision)}
              columns={[
                { title: "Revision", cell: (row) => plain(row.revision) },
                { title: "Applied", remark: "UTC", cell: (row) => <time>{time(plain(row.applied_at))}</time> },
                { title: "By", cell: (row) => plain(row.author) },
                { title: "Changes", cell: (row) => <span className="value">{describe(row)}</span> },
                { title: "State", cell: action },
              ]}
            />
          ) : (
            <Empty title="No revisions yet" />
          )
        }
      </Loaded>
      {target !== undefined && (
        <Rollback
          revision={target}
          onClose={(applied) => {
            setTarget(undefined);
            if (!applied) return;
            setDone(`Revision ${applied.revision} is in force, with the definitions of revision ${target}.`);
            void revisions.refetch();
          }}
        />
      )}
    </Card>
  );
}

function Rollback({ revision, onClose }: { revision: number; onClose: (applied?: Applied) => void }) {
  const request = (dry_run: boolean) => call<Applied>("POST", "/v1/rollback", { json: { revision, dry_run } });
  // A dry run decodes history, so it is asked once.
  const plan = useQuery({
    queryKey: ["rollback", revision],
    queryFn: () => request(true),
    gcTime: 0,
    staleTime: Infinity,
  });
  const rollback = useAction(() => request(false));
  return (
    <Confirm
      title={`Roll back to revision ${revision}?`}
      action="Roll back"
      busy={rollback.isPending}
      onClose={() => onClose()}
      onConfirm={() => rollback.mutate(undefined, { onSuccess: (applied) => onClose(applied) })}
    >
      <p>All definitions return to that revision, whoever owns them. No record is deleted.</p>
      <Loaded query={plan}>
        {({ report, changes, warnings }) => (
          <>
            <Code isReport label="What would change">
              {report || changes.join("\n") || "Nothing would change."}
            </Code>
            <Messages texts={warnings} />
          </>
        )}
      </Loaded>
      <Failure error={rollback.error} />
    </Confirm>
  );
}
