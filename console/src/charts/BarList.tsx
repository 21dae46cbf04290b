import { amount } from "../format";
import { Legend } from "./Legend";
import { colourOf } from "./marks";
import type { Series } from "./spec";

/** Bars that lie down, so that each has room for its name. */
export function BarList({ label, names, series }: { label: string; names: string[]; series: Series[] }) {
  const all = series.flatMap(({ values }) => values.map((value) => value ?? 0));
  const low = Math.min(0, ...all);
  const span = Math.max(0, ...all) - low || 1;
  const share = (value: number) => `${(100 * value) / span}%`;
  return (
    <figure className="stack tight">
      <ul className="bars" aria-label={label}>
        {names.map((name, at) => (
          <li key={at}>
            <bdi title={name}>{name}</bdi>
            <div>
              {series.map(({ values }, index) => {
                const value = values[at] ?? 0;
                const background = `var(${value < 0 && series.length === 1 ? "--series-5" : colourOf(index)})`;
                return (
                  <i
                    key={index}
                    style={{ background, width: share(Math.abs(value)), marginLeft: share(Math.min(value, 0) - low) }}
                  />
                );
              })}
            </div>
            <div>
              {series.map(({ values }, index) => (
                <span key={index}>{values[at] == null ? "–" : amount(values[at])}</span>
              ))}
            </div>
          </li>
        ))}
      </ul>
      {series.length > 1 && <Legend items={series.map(({ label }, index) => ({ label, colour: colourOf(index) }))} />}
    </figure>
  );
}
