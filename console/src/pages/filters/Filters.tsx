import { useRecentEvents } from "../../api/answers";
import { named } from "../../api/resources";
import type { Definition, Options } from "../../api/types";
import { Collection } from "../../editing/Collection";
import { attempt, type FormKind } from "../../editing/Editor";
import { href, NEW } from "../../route";
import { type Filter, readFilter, writeCondition, writeFilter } from "../../sql/filter";
import { createSink, queryOf } from "../../sql/statements";
import { Select } from "../../ui/controls";
import { useSettled } from "../../ui/hooks";
import { Empty, Loaded } from "../../ui/states";
import { RowsTable } from "../../ui/tables";
import { ConnectionFields } from "../connectors/ConnectionFields";
import { connectorPage, streamNames } from "../connectors/Connectors";
import { GroupEditor } from "./Tree";

function filterForm(all: Definition[]): FormKind<Filter & { options: Options }> {
  const columnsOf = (stream: string) => named(all, stream)?.columns ?? [];
  const everything = (stream: string): Filter => ({ select: "*", stream, tree: { join: "AND", items: [] } });
  return {
    blank: { ...everything(streamNames(all)[0] ?? ""), options: {} },
    read: ({ sql, stream, options }) => {
      const filter = stream && readFilter(queryOf(sql), stream, columnsOf(stream));
      return filter ? { ...filter, options } : null;
    },
    write: (name, form) => createSink(name, form.options, writeFilter(form, columnsOf(form.stream))),
    fields: (form, change, nameField) => {
      const columns = columnsOf(form.stream);
      const condition = attempt(() => writeCondition(form.tree, columns));
      return (
        <>
          <div className="fields">
            {nameField}
            <Select
              label="From the stream"
              value={form.stream}
              choices={streamNames(all)}
              onChange={(stream) => change({ ...form, ...everything(stream) })}
            />
          </div>
          <GroupEditor
            label="Conditions"
            group={form.tree}
            columns={columns}
            depth={0}
            onChange={(tree) => change({ ...form, tree })}
          />
          <div className="stack tight preview">
            <h3>
              Matching events <small>among the latest to arrive</small>
            </h3>
            {!form.stream ? (
              <Empty title="No stream yet">
                <a href={href("streams", NEW)}>Define a stream</a>
              </Empty>
            ) : typeof condition !== "string" ? (
              <Empty title="No preview yet">{condition.message}</Empty>
            ) : (
              <Preview key={form.stream} stream={form.stream} condition={condition} />
            )}
          </div>
          <h3>To the destination</h3>
          <ConnectionFields side="sink" options={form.options} onChange={(options) => change({ ...form, options })} />
        </>
      );
    },
  };
}

function Preview({ stream, condition }: { stream: string; condition: string }) {
  const events = useRecentEvents(stream, useSettled(condition), 20);
  return (
    <Loaded query={events}>
      {(events) => <RowsTable label="Matching events" answer={events} empty="No recent event matches" />}
    </Loaded>
  );
}

export const Filters = () => (
  <Collection
    title="Filters"
    about="A filter passes a stream's matching events to a destination. Change it while it runs, and no event is lost."
    noun="filter"
    holds={({ kind, stream }) => kind === "sink" && stream !== null}
    {...connectorPage(filterForm)}
  />
);
