// How a view is kept: its folds, its stages and its other steps, with their keys and sizes.

import type { Step, ViewStatus } from "../api/types";
import { count, size } from "../format";
import { Stats } from "../ui/layout";
import { Empty } from "../ui/states";
import { Table } from "../ui/tables";

const INDENT_EM = 1;

function upkeep({ fold, stage }: Step): string {
  if (fold) return fold.is_stored ? `Fold of ${fold.owner}` : "Fold, passed on";
  if (!stage) return "In each query";
  return stage.given_up ? `In each query, since ${stage.given_up}` : `Stage of ${stage.owner}`;
}

function stored({ fold, stage }: Step) {
  if (fold) return fold.is_stored ? fold : undefined;
  return stage && !stage.given_up ? stage : undefined;
}

function ifStored(show: (kept: NonNullable<ReturnType<typeof stored>>) => string) {
  return (step: Step) => {
    const kept = stored(step);
    return kept && show(kept);
  };
}

export function Steps({ view }: { view: ViewStatus | undefined }) {
  if (!view?.steps.length) return <Empty title="It keeps nothing of any stream" />;
  return (
    <>
      <Stats
        items={[
          ["Lag", count(view.lag)],
          ["Own rows at the cut", count(view.stored_rows)],
          ["Their size", size(view.stored_bytes)],
        ]}
      />
      <Table<Step>
        label="Steps"
        rows={view.steps}
        columns={[
          {
            title: "Step",
            cell: ({ depth, operator, fold }) => (
              <span style={{ paddingInlineStart: `${depth * INDENT_EM}em`, whiteSpace: "nowrap" }}>
                {fold ? `${operator} of ${fold.stream}` : operator}
              </span>
            ),
          },
          { title: "Keys", cell: ({ keys }) => keys.join(", ") },
          { title: "Kept as", cell: upkeep },
          { title: "Rows", numeric: true, cell: ifStored(({ stored_rows }) => count(stored_rows)) },
          { title: "Size", numeric: true, cell: ifStored(({ stored_bytes }) => size(stored_bytes)) },
        ]}
      />
      <small>
        Each step reads those that are indented below it. A fold takes in events as they arrive, and a stage works on
        the changes of its inputs. Their sizes are those at the cut.
      </small>
    </>
  );
}
