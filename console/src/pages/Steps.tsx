// How a view is kept: its folds and its other steps, with their keys and sizes.

import type { Step, ViewStatus } from "../api/types";
import { count, size } from "../format";
import { Stats } from "../ui/layout";
import { Empty } from "../ui/states";
import { Table } from "../ui/tables";

const INDENT_EM = 1;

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
          { title: "Kept by", cell: ({ fold }) => fold?.owner },
          { title: "Rows", numeric: true, cell: ({ fold }) => fold && count(fold.stored_rows) },
          { title: "Size", numeric: true, cell: ({ fold }) => fold && size(fold.stored_bytes) },
        ]}
      />
      <small>
        Each step reads those that are indented below it. One with a size is kept as events arrive, and is measured at
        the cut. The others run in each query.
      </small>
    </>
  );
}
