import type { CSSProperties } from "react";
import { type LiveStatus, named } from "../../api/resources";
import type { Definition } from "../../api/types";
import { stateOf } from "../../editing/running";
import { capitalised, compact, counted, rate } from "../../format";
import { hrefOf } from "../../route";
import { Badge } from "../../ui/layout";
import { layOut, type Node } from "./graph";

/** The share of a column that its nodes fill. The rest is for the lines. */
const FILL = 0.8;

function figures({ name, kind }: Definition, status: LiveStatus) {
  const flow = rate(status.rates.get(name));
  if (kind === "source") return `${flow} · ${compact(named(status.sources, name)?.records ?? 0)} read`;
  if (kind === "stream") return `${flow} · lag ${compact(named(status.streams, name)?.lag ?? 0)}`;
  if (kind === "sink") {
    const sink = named(status.sinks, name);
    return `${flow} · ${sink?.lag == null ? `${compact(sink?.records ?? 0)} sent` : `lag ${compact(sink.lag)}`}`;
  }
  if (kind === "alert") return `${compact(named(status.alerts, name)?.firing ?? 0)} firing`;
  const model = named(status.models, name);
  if (model) return counted(model.trained_examples + model.learned_examples, "example");
  if (kind === "table") return "reference data";
  const stored = named(status.views, name)?.stored_rows;
  return stored ? `${compact(stored)} ${stored === 1 ? "row" : "rows"} stored` : "computed when read";
}

export function Flow({ definitions, status }: { definitions: Definition[]; status: LiveStatus }) {
  const { nodes, edges, columns, rows } = layOut(definitions);
  const width = columns - 1 + FILL;

  // Nodes come in the order of their columns, so each one's inputs are settled before it.
  const moving = new Set<string>();
  for (const { id, definition, inputs } of nodes) {
    const isMetered = definition && ["source", "stream", "sink"].includes(definition.kind);
    if (isMetered ? status.rates.get(id) : inputs.some((input) => moving.has(input))) moving.add(id);
  }

  const content = ({ definition, inputs }: Node) => {
    if (!definition) {
      return (
        <div className="node outside">
          <strong>HTTP and files</strong>
          <span>Events sent to Brackish</span>
        </div>
      );
    }
    const state = stateOf(definition, status);
    const kind = definition.kind === "sink" ? "destination" : definition.kind.replace("materialized ", "");
    const reads = inputs.filter((input) => named(definitions, input));
    return (
      <a className={`node ${state?.[1] ?? ""}`} href={hrefOf(definition)}>
        <span className="spread">
          <strong title={definition.name}>{definition.name}</strong>{" "}
          {state && <Badge tone={state[1]}>{state[0]}</Badge>}
        </span>
        <span>
          {capitalised(kind)} · {figures(definition, status)}
        </span>
        {reads.length > 0 && <span className="reads">from {reads.join(", ")}</span>}
      </a>
    );
  };

  return (
    <div className="flow-frame">
      <div className="flow" style={{ "--rows": rows, "--width": width, "--fill": FILL } as CSSProperties}>
        <svg viewBox={`0 0 ${width} ${rows}`} preserveAspectRatio="none" aria-hidden>
          {edges.map(({ from, to }) => {
            const [x1, y1, x2, y2] = [from.column + FILL, from.row + 0.5, to.column, to.row + 0.5];
            const bend = (1 - FILL) / 2;
            const isMoving = moving.has(to.id) && (moving.has(from.id) || !from.definition);
            const d = `M${x1} ${y1}H${x2 - 2 * bend}C${x2 - bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}`;
            return <path key={`${from.id} ${to.id}`} className={isMoving ? "moving" : undefined} d={d} />;
          })}
        </svg>
        <ul>
          {nodes.map((node) => (
            <li key={node.id} style={{ "--column": node.column, "--row": node.row } as CSSProperties}>
              {content(node)}
            </li>
          ))}
        </ul>
      </div>
    </div>
  );
}
