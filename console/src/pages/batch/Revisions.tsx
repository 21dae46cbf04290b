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
import { isLossy, Losses } from "../../ui/Losses";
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
  const request = (how: { dry_run?: boolean; accept_loss?: boolean }) =>
    call<Applied>("POST", "/v1/rollback", { json: { revision, ...how } });
  // A dry run decodes history, so it is asked once.
  const plan = useQuery({
    queryKey: ["rollback", revision],
    queryFn: () => request({ dry_run: true }),
    gcTime: 0,
    staleTime: Infinity,
  });
  const rollback = useAction(request);
  const submit = (accept_loss: boolean) =>
    rollback.mutate({ accept_loss }, { onSuccess: (applied) => onClose(applied) });
  return (
    <Confirm
      title={`Roll back to revision ${revision}?`}
      action="Roll back"
      busy={rollback.isPending}
      onClose={() => onClose()}
      onConfirm={() => submit(false)}
    >
      <p>All definitions return to that revision, whoever owns them. Records stay, unless its retention is shorter.</p>
      <Loaded query={plan}>
        {({ report, changes, warnings, losses }) => (
          <>
            <Code isReport label="What would change">
              {report || changes.join("\n") || "Nothing would change."}
            </Code>
            <Messages texts={warnings} />
            {losses.length > 0 && !isLossy(rollback.error) && (
              <Notice tone="warn">
                <strong>This would lose data.</strong>
                <Messages texts={losses} />
              </Notice>
            )}
          </>
        )}
      </Loaded>
      {isLossy(rollback.error) ? (
        <Losses losses={rollback.error.losses} verb="Roll back" onAccept={() => submit(true)} />
      ) : (
        <Failure error={rollback.error} />
      )}
    </Confirm>
  );
}
