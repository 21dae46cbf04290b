import { useAnswer } from "../../api/answers";
import { useSavedQueries } from "../../api/resources";
import type { Saved } from "../../api/types";
import { Chart } from "../../charts/Chart";
import { readSpec } from "../../charts/spec";
import { href } from "../../route";
import { Card, Page } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";

export function Tile({ saved: { name, sql, read, chart }, height }: { saved: Saved; height?: number }) {
  const spec = readSpec(chart);
  const answer = useAnswer({ sql, read }, { split: spec.split && spec.type !== "table", every: 1500 });
  return (
    <Card
      title={name}
      actions={
        <a href={href("query", "saved", name)} aria-label={`Open the query ${name}`}>
          Open the query
        </a>
      }
    >
      <Loaded query={answer}>{(answer) => <Chart label={name} spec={spec} answer={answer} height={height} />}</Loaded>
    </Card>
  );
}

export function Dashboard() {
  return (
    <Page title="Dashboard" about="Pinned queries, kept up to date. Everyone sees the same ones.">
      <Loaded query={useSavedQueries()}>
        {(all) => {
          const pinned = all.filter((saved) => saved.pinned);
          return pinned.length ? (
            <div className="tiles">
              {pinned.map((saved) => (
                <Tile key={saved.name} saved={saved} />
              ))}
            </div>
          ) : (
            <div className="card">
              <Empty title="Nothing is pinned yet">
                <p>
                  <a href={href("query")}>Write a query</a>, and pin it when you save it.
                </p>
              </Empty>
            </div>
          );
        }}
      </Loaded>
    </Page>
  );
}
