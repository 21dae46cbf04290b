import { useMemo } from "react";
import type { LiveAnswer } from "../api/answers";
import { Empty } from "../ui/states";
import { RowsTable } from "../ui/tables";
import { BarList } from "./BarList";
import { bars, lines } from "./marks";
import { Plot } from "./Plot";
import { plot, type Spec } from "./spec";

/** An answer in the form that the user chose. */
export function Chart({
  label,
  spec,
  answer,
  height,
}: {
  label: string;
  spec: Spec;
  answer: LiveAnswer;
  height?: number;
}) {
  const { type, x, y, series, split } = spec;
  const { columns, rows } = answer;
  const batch = split ? answer.batch?.rows : undefined;
  const drawing = useMemo(() => {
    const plotted =
      type !== "table" && plot({ type, x, y, series }, { columns, rows }, batch && { columns, rows: batch });
    return plotted && { ...plotted, marks: (type === "bar" ? bars : lines)(plotted.series) };
  }, [type, x, y, series, columns, rows, batch]);

  if (type === "table" || !rows.length) return <RowsTable label={label} answer={answer} />;
  if (!drawing || !drawing.series.length)
    return <Empty title="Nothing to draw">A chart needs a column of numbers.</Empty>;
  return (
    <>
      {drawing.axis === "category" ? (
        <BarList label={label} names={drawing.xs as string[]} series={drawing.series} />
      ) : (
        <Plot
          label={label}
          type={type}
          isTime={drawing.axis === "time"}
          xs={drawing.xs as number[]}
          marks={drawing.marks}
          height={height}
        />
      )}
      {type === "bar" && drawing.series[0]?.batch && <small>Amber on an older bar means that events came late.</small>}
      {drawing.notes.length > 0 && <small>{drawing.notes.join(" ")}</small>}
    </>
  );
}
