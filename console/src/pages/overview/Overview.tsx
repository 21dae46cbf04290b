import { type LiveStatus, named, useDefinitions, useSavedQueries, useStatus } from "../../api/resources";
import type { Definition, Trouble } from "../../api/types";
import { count, counted, duration, rate } from "../../format";
import { useMe } from "../../me";
import { href, hrefOf, NEW } from "../../route";
import { Card, Page, Stats } from "../../ui/layout";
import { Empty, Loaded, Message, Notice, type Tone } from "../../ui/states";
import { PendingErasures } from "../Forgetting";
import { Tile } from "../query/Dashboard";
import { removed } from "../streams/figures";
import { CoverageBar, CoverageKey, SCALE_NOTE } from "./Coverage";
import { FailingTasks, isOfTask } from "./FailingTasks";
import { Flow } from "./Flow";

export function Overview() {
  const [status, definitions] = [useStatus(), useDefinitions()];
  return (
    <Page
      title="Overview"
      about="Events flow in, and SQL views over them stay fresh and exact, however late the events come."
    >
      <Loaded query={status}>
        {(status) =>
          definitions.data ? (
            <Running status={status} definitions={definitions.data} />
          ) : (
            <Loaded query={definitions}>{() => null}</Loaded>
          )
        }
      </Loaded>
    </Page>
  );
}

function Running({ status, definitions }: { status: LiveStatus; definitions: Definition[] }) {
  const { canEdit } = useMe();
  const pinned = useSavedQueries().data?.filter((query) => query.pinned) ?? [];
  const featured = pinned.find(({ chart }) => (chart as { split?: unknown } | null)?.split) ?? pinned[0];
  const { streams, generation } = status;
  if (!definitions.length) {
    return (
      <div className="card">
        <Empty title="Nothing flows yet">
          <p>A stream takes in events. Views, models and filters are built on it.</p>
          {canEdit && (
            <a className="button primary" href={href("streams", NEW)}>
              Define a stream
            </a>
          )}
        </Empty>
      </div>
    );
  }

  const sum = (of: (stream: (typeof streams)[number]) => number) => streams.reduce((total, one) => total + of(one), 0);
  const isMeasured = streams.some(({ name }) => status.rates.has(name));
  const failures = status.failures.filter((failure) => !isOfTask(failure, status.failing_tasks));
  const troubles = (all: Trouble[], tone: Tone) =>
    all.map(({ name, message }, index) => {
      const definition = named(definitions, name);
      return (
        <Notice key={index} tone={tone}>
          <p>
            <strong>{definition ? <a href={hrefOf(definition)}>{name}</a> : name}:</strong> <Message text={message} />
          </p>
        </Notice>
      );
    });
  return (
    <>
      {troubles(failures, "bad")}
      <FailingTasks tasks={status.failing_tasks} />
      <PendingErasures />
      {troubles(status.warnings, "plain")}
      <div className="card stack">
        <Stats
          items={[
            ["Events", count(sum(({ events }) => events)), `in ${counted(streams.length, "stream")}`],
            ["Arriving", rate(isMeasured ? sum(({ name }) => status.rates.get(name) ?? 0) : undefined)],
            [
              "Set aside",
              count(sum(({ set_aside: aside }) => aside.bad + aside.duplicate + aside.excluded)),
              "duplicate, bad or excluded",
            ],
            ...removed(streams),
            [
              "Last recompute",
              `${duration(Math.max(1, generation.age_seconds)).replace(/\.\d/, "")} ago`,
              `generation ${generation.number}`,
            ],
          ]}
        />
        <section aria-label="Flow">
          <Flow definitions={definitions} status={status} />
        </section>
      </div>
      <div className="tiles">
        <Card
          title="What an answer is made of"
          about="A batch view is computed from the archive. Links add each new event to it at once, until the next recompute takes them over."
        >
          <CoverageKey streams={streams} />
          {streams.map(({ name, partitions }) => (
            <div key={name} className="stack tight">
              <a href={href("streams", name, "partitions")}>{name}</a>
              {partitions.map((one) => (
                <CoverageBar key={`${one.epoch}-${one.partition}`} partition={one} />
              ))}
            </div>
          ))}
          <small>{SCALE_NOTE}</small>
        </Card>
        {featured && <Tile saved={featured} height={200} />}
      </div>
    </>
  );
}
