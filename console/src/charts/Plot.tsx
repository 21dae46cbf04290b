import { useEffect, useEffectEvent, useRef, useState } from "react";
import uPlot from "uplot";
import { amount, compact, time } from "../format";
import { useTheme } from "../theme";
import { Legend } from "./Legend";
import type { Mark } from "./marks";

interface Props {
  label: string;
  type: "line" | "bar";
  isTime: boolean;
  xs: number[];
  marks: Mark[];
  height?: number;
}

const [MINUTE, DAY] = [60, 86_400];

/** For each least distance between ticks: the label, and what is added when the year, month or day changes. */
const TIME_TICKS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * DAY, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [DAY, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [MINUTE, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, ":{ss}.{fff}", "\n{HH}:{mm}", null, null, null, "\n{HH}:{mm}", null, 1],
];

function options({ type, isTime, marks, height = 240 }: Props, element: HTMLElement): uPlot.Options {
  const style = getComputedStyle(element);
  const colour = (name: string) => style.getPropertyValue(name);
  const axis = { stroke: colour("--muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  // Half a step of room keeps the first and the last bar whole.
  const padded = ({ data: [xs] }: uPlot, min: number, max: number): uPlot.Range.MinMax => {
    let step = xs.length > 1 ? Infinity : isTime ? MINUTE : 1;
    for (let at = 1; at < xs.length; at++) step = Math.min(step, (xs[at] ?? 0) - (xs[at - 1] ?? 0));
    const room = type === "bar" || xs.length < 2 ? step / 2 : 0;
    return [(xs[0] ?? min) - room, (xs[xs.length - 1] ?? max) + room];
  };
  const series = marks.map((mark): uPlot.Series =>
    type === "bar"
      ? { fill: colour(mark.colour), width: 0, points: { show: false }, paths: uPlot.paths.bars?.({ size: [0.8, 56] }) }
      : {
          stroke: colour(mark.colour),
          width: 2,
          dash: mark.isDashed ? [5, 4] : undefined,
          spanGaps: true,
          points: { fill: colour(mark.colour), size: 5 },
        },
  );
  return {
    width: element.clientWidth,
    height,
    padding: [8, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    scales: {
      x: { time: isTime, range: padded },
      y:
        type === "bar"
          ? { range: (_, min, max) => [Math.min(0, min * 1.05), Math.max(0, max * 1.05) || Number(min >= 0)] }
          : {},
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        space: 70,
        size: isTime ? 40 : 24,
        gap: 6,
        ...(isTime && { values: TIME_TICKS }),
      },
      {
        ...axis,
        grid: { stroke: colour("--line"), width: 1 },
        size: 48,
        values: (_, ticks) => ticks.map((tick) => (Math.abs(tick) < 10_000 ? amount : compact)(tick)),
      },
    ],
    // The top of a stack is drawn first, and the rest over it.
    series: [{}, ...series.reverse()],
  };
}

export function Plot(props: Props) {
  const { label, type, isTime, xs, marks } = props;
  const parent = useRef<HTMLDivElement>(null);
  const chart = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number | null>(null);
  const shape = JSON.stringify([useTheme(), type, isTime, marks.map((mark) => [mark.colour, mark.isDashed])]);

  const data = useEffectEvent((): uPlot.AlignedData => [
    xs,
    ...marks.map((mark) => mark.tops ?? mark.values).reverse(),
  ]);
  const create = useEffectEvent((element: HTMLElement) => {
    const hooks = { setCursor: [({ cursor }: uPlot) => setPointed(cursor.idx ?? null)] };
    return new uPlot({ ...options(props, element), hooks }, data(), element);
  });
  useEffect(() => {
    const element = parent.current;
    if (!element) return;
    const plot = (chart.current = create(element));
    const observer = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: plot.height }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [shape]);
  useEffect(() => chart.current?.setData(data()), [xs, marks]);

  const at = Math.min(pointed ?? Infinity, xs.length - 1);
  const point = (index: number) =>
    chart.current?.setCursor({ left: chart.current.valToPos(xs[index] ?? 0, "x"), top: 1 });
  const x = xs[at] ?? 0;
  return (
    <figure className="stack tight">
      <div
        ref={parent}
        className="plot"
        style={{ height: props.height ?? 240 }}
        role="img"
        aria-label={label}
        tabIndex={0}
        onKeyDown={({ key }) => {
          if (key === "ArrowLeft") point(Math.max(at - 1, 0));
          if (key === "ArrowRight") point(Math.min(at + 1, xs.length - 1));
        }}
      />
      <Legend items={marks.map((mark) => ({ ...mark, value: mark.values[at] }))}>
        at {isTime ? `${time(new Date(x * 1000).toISOString())} UTC` : amount(x)}
      </Legend>
    </figure>
  );
}
