// How much of each partition the batch view covers, how much the links do, and how much is still waiting.

import type { Partition, StreamStatus } from "../../api/types";
import { count } from "../../format";

const PARTS = [
  { id: "batch", title: "Batch view", about: "history, recomputed" },
  { id: "links", title: "Links", about: "everything since" },
  { id: "waiting", title: "Waiting", about: "just arrived" },
] as const;

function shares({ cut, linked, end }: Partition) {
  const covered = Math.max(cut, linked);
  return { batch: cut, links: covered - cut, waiting: Math.max(0, end - covered) };
}

export function CoverageKey({ streams }: { streams: StreamStatus[] }) {
  const all = streams.flatMap(({ partitions }) => partitions.map(shares));
  return (
    <dl className="coverage-key">
      {PARTS.map(({ id, title, about }) => (
        <div key={id}>
          <dt>
            <i className="swatch" style={{ color: `var(--${id})` }} />
            {title}
          </dt>
          <dd>
            <strong>{count(all.reduce((sum, one) => sum + one[id], 0))}</strong> <small>{about}</small>
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function CoverageBar({ partition }: { partition: Partition }) {
  const records = shares(partition);
  const label = `Partition ${partition.partition}: ${PARTS.map(({ id, title }) => `${title.toLowerCase()} ${count(records[id])}`).join(", ")}`;
  return (
    <div className="coverage" role="img" aria-label={label} title={label}>
      {/* In proportion, a day of history would leave no room to see the last minute. */}
      {PARTS.map(({ id }) => (
        <i key={id} style={{ flexGrow: Math.sqrt(records[id]), background: `var(--${id})` }} />
      ))}
    </div>
  );
}

export const SCALE_NOTE = "A bar for each partition's records, on a square-root scale.";
