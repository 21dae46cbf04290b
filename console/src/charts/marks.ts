// How series become lines and bars.

import type { Series, Values } from "./spec";

export interface Mark {
  label: string;
  /** The name of a CSS variable. */
  colour: string;
  values: Values;
  /** Where the mark reaches, if that is not its value, as in a stack. */
  tops?: Values;
  isDashed?: boolean;
}

export const colourOf = (index: number) => `--series-${index + 1}`;

const total = (lists: Values[]) =>
  (lists[0] ?? []).map((_, at) => lists.reduce((sum, list) => sum + (list[at] ?? 0), 0));

export function lines(series: Series[]): Mark[] {
  return series.flatMap(({ label, values, batch }, index) => {
    if (!batch) return [{ label, values, colour: colourOf(index) }];
    const [live, earlier] = series.length === 1 ? ["--links", "--batch"] : [colourOf(index), colourOf(index)];
    return [
      { label: `${label} with the links`, values, colour: live },
      { label: `${label} in the batch view`, values: batch, colour: earlier, isDashed: true },
    ];
  });
}

/** Stacked, the lowest first. Values below zero stack downwards. */
export function bars(series: Series[]): Mark[] {
  if (series[0]?.batch) {
    const [live, batch] = [total(series.map(({ values }) => values)), total(series.map(({ batch }) => batch ?? []))];
    // The links can also lower a value, such as a mean. The bar must still end at the answer.
    const covered = live.map((value, at) => Math.min(Math.max(batch[at] ?? 0, Math.min(value, 0)), Math.max(value, 0)));
    return [
      { label: "From the batch view", colour: "--batch", values: batch, tops: covered },
      {
        label: "From the links",
        colour: "--links",
        values: live.map((value, at) => value - (batch[at] ?? 0)),
        tops: live,
      },
    ];
  }
  const [above, below]: [number[], number[]] = [[], []];
  return series.map(({ label, values }, index) => {
    const tops = values.map((value, at) => {
      if (value === null) return null;
      const side = value < 0 ? below : above;
      return (side[at] = (side[at] ?? 0) + value);
    });
    return { label, values, tops, colour: colourOf(index) };
  });
}
