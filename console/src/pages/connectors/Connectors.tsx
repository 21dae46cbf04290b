import type { Definition, Options } from "../../api/types";
import { Collection } from "../../editing/Collection";
import { Editor, type FormKind } from "../../editing/Editor";
import { startStop, stateBadge } from "../../editing/running";
import { href } from "../../route";
import { createSink, createSource, queryOf } from "../../sql/statements";
import { quoteName } from "../../sql/text";
import { Select } from "../../ui/controls";
import { SqlEditor } from "../../ui/SqlEditor";
import { ConnectionFields } from "./ConnectionFields";
import { Health } from "./Health";

export const streamNames = (all: Definition[]) => all.filter(({ kind }) => kind === "stream").map(({ name }) => name);

/** The props that the pages of sources, destinations, filters and alerts have in common. */
export function connectorPage<F>(formOf: (all: Definition[], definition?: Definition) => FormKind<F>) {
  return {
    badge: stateBadge,
    actions: startStop,
    create: (all: Definition[]) => (
      <>
        <p className="muted">It is created stopped, so nothing moves until you start it.</p>
        <Editor isConnector kind={formOf(all)} />
      </>
    ),
    detail: (definition: Definition, all: Definition[]) => (
      <>
        <Health name={definition.name} />
        <Editor isConnector definition={definition} kind={formOf(all, definition)} />
      </>
    ),
  };
}

const sourceForm = (all: Definition[]): FormKind<{ stream: string; options: Options }> => ({
  blank: { stream: streamNames(all)[0] ?? "", options: {} },
  read: ({ stream, options }) => ({ stream: stream ?? "", options }),
  write: (name, { stream, options }) => createSource(name, stream, options),
  fields: (form, change, nameField) => (
    <>
      <div className="fields">
        {nameField}
        <Select
          label="Into the stream"
          value={form.stream}
          choices={streamNames(all)}
          onChange={(stream) => change({ ...form, stream })}
        />
      </div>
      <ConnectionFields side="source" options={form.options} onChange={(options) => change({ ...form, options })} />
    </>
  ),
});

const sinkForm = (all: Definition[], definition?: Definition): FormKind<{ query: string; options: Options }> => ({
  blank: { query: `SELECT * FROM ${quoteName(streamNames(all)[0] ?? "my_stream")}`, options: {} },
  read: ({ sql, options }) => ({ query: queryOf(sql), options }),
  write: (name, { query, options }) => createSink(name, options, query),
  fields: (form, change, nameField) => (
    <>
      {nameField && <div className="fields">{nameField}</div>}
      <ConnectionFields side="sink" options={form.options} onChange={(options) => change({ ...form, options })} />
      <div className="stack tight">
        <div className="spread">
          <h3>What it delivers</h3>
          {definition?.stream && <a href={href("filters", definition.name)}>Open in the filter builder</a>}
        </div>
        <SqlEditor
          label="What it delivers"
          value={form.query}
          readOnly={definition?.editable === false}
          onChange={(query) => change({ ...form, query })}
        />
      </div>
    </>
  ),
});

export const Sources = () => (
  <Collection
    title="Sources"
    about="A source feeds a stream from an API, a database, a Kafka topic or a command."
    noun="source"
    holds={({ kind }) => kind === "source"}
    {...connectorPage(sourceForm)}
  />
);

export const Destinations = () => (
  <Collection
    title="Destinations"
    about="A destination, or sink, delivers a query's rows to a webhook, Parquet files, Kafka or a database."
    noun="destination"
    holds={({ kind }) => kind === "sink"}
    {...connectorPage(sinkForm)}
  />
);
