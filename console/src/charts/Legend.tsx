import type { ReactNode } from "react";
import { amount } from "../format";

interface Item {
  label: string;
  colour: string;
  value?: number | null;
  isDashed?: boolean;
}

export const Legend = ({ items, children }: { items: Item[]; children?: ReactNode }) => (
  <figcaption className="legend">
    {items.map(({ label, colour, value, isDashed }, index) => (
      <span key={index}>
        <i className={isDashed ? "swatch dashed" : "swatch"} style={{ color: `var(${colour})` }} />
        <bdi>{label}</bdi> {value !== undefined && <strong>{value === null ? "–" : amount(value)}</strong>}
      </span>
    ))}
    {children && <span className="muted">{children}</span>}
  </figcaption>
);
