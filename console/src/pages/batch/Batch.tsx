import { useList, useStatus } from "../../api/resources";
import type { Generation } from "../../api/types";
import { count, duration, size, time } from "../../format";
import { Badge, Card, Page } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { Table } from "../../ui/tables";
import { PendingErasures } from "../Forgetting";
import { Jobs } from "./Jobs";
import { Revisions } from "./Revisions";

export function Batch() {
  const bytes = useStatus().data?.bytes;
  const stored =
    bytes &&
    `Stored: ${Object.entries(bytes)
      .map(([store, used]) => `${store} ${size(used)}`)
      .join(" · ")}`;
  return (
    <Page
      title="Batch"
      about="The archive is the truth. Each recompute reads it, and publishes a new generation of every view and model."
    >
      <PendingErasures />
      <Jobs />
      <Card title="Generations" about="The latest first. Those that are kept can still be queried.">
        <Loaded query={useList<Generation>("/v1/generations", "generations")}>
          {(all) => <Generations all={all} />}
        </Loaded>
        {stored && <small>{stored}</small>}
      </Card>
      <Revisions />
    </Page>
  );
}

function Generations({ all }: { all: Generation[] }) {
  if (!all.length) return <Empty title="No generation yet" />;
  const longest = Math.max(...all.map((one) => one.took_seconds));
  return (
    <Table
      label="Generations"
      rows={all}
      columns={[
        {
          title: "Generation",
          cell: (one) => (
            <>
              {one.number} {one === all[0] ? <Badge tone="good">serving</Badge> : one.retained && <Badge>kept</Badge>}
            </>
          ),
        },
        { title: "Published", remark: "UTC", cell: (one) => <time>{time(one.published)}</time> },
        { title: "Mode", cell: (one) => one.mode },
        { title: "Revision", numeric: true, cell: (one) => one.revision },
        { title: "Events", numeric: true, cell: (one) => count(one.events) },
        {
          title: "Took",
          cell: (one) => (
            <span className="took">
              <span>{duration(one.took_seconds)}</span>
              <i style={{ width: `${(8 * one.took_seconds) / (longest || 1)}rem` }} />
            </span>
          ),
        },
      ]}
    />
  );
}
