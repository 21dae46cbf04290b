import { type ReactNode, useId } from "react";
import { href } from "../route";
import type { Tone } from "./states";

interface Titled {
  title: ReactNode;
  about?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export const Page = ({ title, about, actions, children }: Titled) => (
  <div className="stack page">
    <header className="spread">
      <div>
        <h1>{title}</h1>
        {about && <p className="muted">{about}</p>}
      </div>
      {actions && <div className="row">{actions}</div>}
    </header>
    {children}
  </div>
);

export function Card({ title, about, actions, children }: Titled) {
  const id = useId();
  return (
    <section className="card stack" aria-labelledby={id}>
      <header className="spread">
        <div>
          <h2 id={id}>{title}</h2>
          {about && <p className="muted">{about}</p>}
        </div>
        {actions && <div className="row">{actions}</div>}
      </header>
      {children}
    </section>
  );
}

export const Badge = ({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) => (
  <span className={`badge ${tone}`}>{children}</span>
);

/** Figures, each with its label and perhaps a remark. */
export const Stats = ({ items }: { items: [string, string, string?][] }) => (
  <dl className="stats">
    {items.map(([label, value, remark]) => (
      <div key={label}>
        <dt>{label}</dt>
        <dd>
          <strong>{value}</strong> {remark && <small>{remark}</small>}
        </dd>
      </div>
    ))}
  </dl>
);

/** The parts of one thing's page, each with an address. The first is the default. */
export function Tabs({
  base,
  current,
  tabs,
}: {
  base: string[];
  current?: string;
  tabs: [string, string, ReactNode][];
}) {
  const shown = tabs.find(([id]) => id === current) ?? tabs[0];
  return (
    <>
      <nav className="tabs" aria-label="Parts">
        {tabs.map((tab) => (
          <a key={tab[0]} href={href(...base, tab[0])} aria-current={tab === shown ? "page" : undefined}>
            {tab[1]}
          </a>
        ))}
      </nav>
      {shown?.[2]}
    </>
  );
}

/** A report has tables drawn in characters, so its lines are not wrapped. */
export const Code = ({ label, isReport, children }: { label: string; isReport?: boolean; children: string }) => (
  <pre className={isReport ? "report" : undefined} role="group" aria-label={label} tabIndex={0}>
    {children}
  </pre>
);
