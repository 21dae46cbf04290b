import { useState } from "react";
import { useAnswer, useRecentEvents } from "../../api/answers";
import { named, useStatus } from "../../api/resources";
import type { Definition, Partition } from "../../api/types";
import { Collection } from "../../editing/Collection";
import { Editor } from "../../editing/Editor";
import { startStop, stateBadge } from "../../editing/running";
import { clockAndDate, count, rate } from "../../format";
import { useMe } from "../../me";
import { useRoute } from "../../route";
import { Check, Switch } from "../../ui/controls";
import { Stats, Tabs } from "../../ui/layout";
import { Failure, Loaded } from "../../ui/states";
import { RowsTable, Table } from "../../ui/tables";
import { CoverageBar, CoverageKey, SCALE_NOTE } from "../overview/Coverage";
import { QueryLink } from "../query/Query";
import { removed, retained } from "./figures";
import { schemaForm } from "./Schema";
import { SchemaRevisions } from "./SchemaRevisions";
import { Upload } from "./Upload";

export const Streams = () => (
  <Collection
    title="Streams"
    about="A stream takes in events and keeps each record, unless it expires or is erased. Correct its columns, and all are read again."
    noun="stream"
    holds={({ kind }) => kind === "stream"}
    badge={stateBadge}
    actions={(stream) => (
      <>
        <QueryLink name={stream.name} />
        {startStop(stream)}
      </>
    )}
    create={() => <Editor kind={schemaForm} />}
    detail={(definition) => <Stream definition={definition} />}
  />
);

function Stream({ definition }: { definition: Definition }) {
  const { name } = definition;
  const [, , tab] = useRoute();
  const { canEdit } = useMe();
  const status = useStatus().data;
  const stream = named(status?.streams, name);
  const aside = stream?.set_aside;
  const figure = (value?: number) => (value === undefined ? "…" : count(value));
  const seconds = stream?.latest_event_seconds;
  const latest: [string, string, string?][] =
    seconds == null ? [] : [["Latest event time", ...clockAndDate(new Date(seconds * 1000).toJSON())]];
  return (
    <>
      <Failure error={named(status?.failures, name)?.message} />
      <Stats
        items={[
          ["Events", figure(stream?.events)],
          ["Arriving", rate(status?.rates.get(name))],
          ["Lag", figure(stream?.lag)],
          ["Set aside", figure(aside && aside.bad + aside.duplicate + aside.excluded)],
          ...(stream ? [...removed([stream]), ...retained(stream)] : []),
          ...latest,
        ]}
      />
      <Tabs
        base={["streams", name]}
        current={tab}
        tabs={[
          ["events", "Recent events", <Recent name={name} />],
          ["schema", "Schema", <Editor definition={definition} kind={schemaForm} />],
          [
            "upload",
            "Upload",
            canEdit ? <Upload name={name} /> : <p className="muted">Your role cannot write events.</p>,
          ],
          ["partitions", "Partitions", <Partitions name={name} />],
          ["set-aside", "Set aside", <SetAside name={name} />],
          ["revisions", "Revisions", <SchemaRevisions name={name} />],
        ]}
      />
    </>
  );
}

function Recent({ name }: { name: string }) {
  const [isLive, setLive] = useState(true);
  const events = useRecentEvents(name, "", 50, isLive);
  return (
    <>
      <div className="spread">
        <small>The last 50 to arrive, newest first.</small>
        <Check label="Keep updating" checked={isLive} onChange={setLive} />
      </div>
      <Loaded query={events}>
        {(events) => (
          <RowsTable label="Recent events" answer={events} empty="No events yet. Upload a file, or add a source." />
        )}
      </Loaded>
    </>
  );
}

const OFFSETS = [
  ["Epoch", "epoch"],
  ["Partition", "partition"],
  ["Floor", "floor"],
  ["Batch cut", "cut"],
  ["Archived", "archived"],
  ["Linked", "linked"],
  ["End", "end"],
] as const;

function Partitions({ name }: { name: string }) {
  const offsets = OFFSETS.map(([title, field]) => ({
    title,
    numeric: true,
    cell: (one: Partition) => count(one[field]),
  }));
  return (
    <Loaded query={useStatus()}>
      {(status) => {
        const streams = status.streams.filter((stream) => stream.name === name);
        return (
          <>
            <CoverageKey streams={streams} />
            <Table
              label="Partitions"
              rows={streams[0]?.partitions ?? []}
              columns={[...offsets, { title: "Coverage", cell: (one) => <CoverageBar partition={one} /> }]}
            />
            <small>The records before the floor have expired. {SCALE_NOTE}</small>
          </>
        );
      }}
    </Loaded>
  );
}

const SET_ASIDE = `SELECT kind, reason, raw AS record, "partition", "offset" FROM system.set_aside
  WHERE stream = $1 AND $2 IN ('all', kind) ORDER BY epoch DESC, "offset" DESC, "partition", item DESC LIMIT 200`;

function SetAside({ name }: { name: string }) {
  const [kind, setKind] = useState("all");
  const records = useAnswer({ sql: SET_ASIDE, params: [name, kind], read: "live" }, { every: 5000 });
  return (
    <>
      <div className="spread">
        <small>The latest 200 records that are not events. Correct the schema, and bad ones come back.</small>
        <Switch
          label="Kind"
          value={kind}
          onChange={setKind}
          choices={[
            ["all", "All"],
            ["bad", "Bad"],
            ["duplicate", "Duplicate"],
            ["excluded", "Excluded"],
          ]}
        />
      </div>
      <Loaded query={records}>
        {(records) => <RowsTable label="Set-aside records" answer={records} empty="Nothing is set aside" />}
      </Loaded>
    </>
  );
}
