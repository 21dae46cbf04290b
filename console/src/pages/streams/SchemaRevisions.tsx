import { useAnswer } from "../../api/answers";
import { plain, time } from "../../format";
import { statementOf } from "../../sql/statements";
import { Code } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";

const REVISIONS = `SELECT revision, applied_at, author, sql FROM system.revisions
  WHERE strpos(CAST(changes AS TEXT), $1) > 0 ORDER BY revision`;

/** Each revision in which the stream's statement became another. */
export function SchemaRevisions({ name }: { name: string }) {
  const revisions = useAnswer({ sql: REVISIONS, params: [`stream ${name}`], read: "live" }, { every: 10_000 });
  return (
    <Loaded query={revisions}>
      {({ rows }) => {
        const changed = rows
          .map((row) => ({ row, sql: statementOf(plain(row.sql), name) }))
          .filter(({ sql }, index, all) => sql !== all[index - 1]?.sql)
          .reverse();
        if (!changed.length) return <Empty title="No revisions" />;
        return changed.map(({ row, sql }) => (
          <div key={plain(row.revision)} className="stack tight">
            <h3>
              Revision {plain(row.revision)}{" "}
              <small>
                by {plain(row.author)}, {time(plain(row.applied_at))} UTC
              </small>
            </h3>
            {sql ? (
              <Code label={`Schema in revision ${plain(row.revision)}`}>{sql}</Code>
            ) : (
              <p className="muted">The stream was deleted.</p>
            )}
          </div>
        ));
      }}
    </Loaded>
  );
}
