// The form for a stream: its columns and its options.

import { ArrowDown, ArrowUp, Plus, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { DeclaredColumn, Options } from "../../api/types";
import type { FormKind } from "../../editing/Editor";
import { createStream } from "../../sql/statements";
import { Button, Check, IconButton, Input, Select } from "../../ui/controls";
import { isTime } from "../../charts/spec";
import { Infer } from "./Infer";

/** The key lets a row keep the keyboard's focus as it moves. */
type Keyed = DeclaredColumn & { key: number; isPrimary?: boolean; isSubject?: boolean };

interface Schema {
  columns: Keyed[];
  options: Options;
}

let lastKey = 0;
const keyed = (column: DeclaredColumn): Keyed => ({ ...column, key: ++lastKey });
const withKey = (columns: DeclaredColumn[], key: string[]) =>
  columns.map((column) => ({ ...keyed(column), isPrimary: key.includes(column.name) }));
const withSubject = (columns: Keyed[], subject: string | undefined) =>
  columns.map((column) => ({ ...column, isSubject: Boolean(subject) && column.name === subject }));
const primaryKey = (columns: Keyed[]) => columns.filter(({ isPrimary }) => isPrimary).map(({ name }) => name);

const TYPES = [
  ["TEXT", "Text"],
  ["BIGINT", "Whole number"],
  ["DOUBLE", "Number"],
  ["TIMESTAMP", "Time"],
  ["DATE", "Date"],
  ["BOOLEAN", "True or false"],
  ["INT", "Small whole number"],
  ["DECIMAL(18,2)", "Money (2 decimals)"],
  ["JSON", "JSON"],
  ["TEXT[]", "List of text"],
] as const;

const PARTS = [
  ["", "From the value"],
  ["key", "From the key"],
  ["header", "From a header"],
  ["timestamp", "Its timestamp"],
  ["partition", "Its partition"],
  ["offset", "Its offset"],
] as const;

const FORMATS = [
  ["", "JSON"],
  ["avro-confluent", "Avro, with a registry"],
  ["protobuf-confluent", "Protobuf, with a registry"],
  ["protobuf", "Protobuf, with a .proto file"],
] as const;

const isNumber = ({ type }: DeclaredColumn) => /^(INT|BIGINT|DOUBLE|DECIMAL)/.test(type);
const hasDecimals = ({ type }: DeclaredColumn) => /^(DOUBLE|DECIMAL)/.test(type);
const canBeSubject = ({ name, type }: DeclaredColumn) => name && /^(TEXT|INT|BIGINT|DECIMAL\(\d+, ?0\))$/.test(type);
const canBeVersion = ({ name, type, isPrimary }: Keyed) =>
  name && !isPrimary && /^(INT|BIGINT|DECIMAL\(.*\)|TIMESTAMP|DATE)$/.test(type);

/** Whether any is set of the options that the form shows only on request. */
const usesMore = ({ columns, options }: Schema) =>
  ["format", "envelope"].some((key) => options[key]) ||
  columns.some((column) =>
    Object.entries(column.options ?? {}).some(([key, value]) => value && !["path", "format"].includes(key)),
  );

export const schemaForm: FormKind<Schema> = {
  blank: { columns: [keyed({ name: "", type: "TEXT" })], options: {} },
  read: ({ columns, options, primary_key }) => {
    const marked = withSubject(withKey(columns, primary_key), options.subject);
    // The order of a key decides each row's partition, and the form knows only that of the columns.
    return primaryKey(marked).every((name, at) => name === primary_key[at]) ? { columns: marked, options } : null;
  },
  write: (name, { columns, options }) => {
    const key = primaryKey(columns);
    const hidden: Options = key.length ? { dedup_key: "" } : { version: "", deleted: "" };
    return createStream(name, columns, { ...options, ...hidden }, key);
  },
  fields: (schema, change, nameField) => <SchemaFields {...{ schema, change, nameField }} />,
};

function SchemaFields({
  schema,
  change,
  nameField,
}: {
  schema: Schema;
  change: (schema: Schema) => void;
  nameField: ReactNode;
}) {
  const { columns, options } = schema;
  const [added, setAdded] = useState<number>();
  const [wantsMore, setWantsMore] = useState<boolean>();
  const showsMore = wantsMore ?? usesMore(schema);
  const option = (key: string) => ({
    value: options[key] ?? "",
    onChange: (value: string) => change({ columns, options: { ...options, [key]: value } }),
  });

  /**
   * The event time follows its column through a new name, and goes with it. The subject follows too, but outlives its
   * column, so that the server refuses the change and erasures never stop covering a stream unasked.
   */
  const replace = (index: number, next?: Keyed) => {
    const isEventTime = options.event_time && options.event_time === columns[index]?.name;
    const followed = { ...options };
    if (isEventTime) followed.event_time = next && isTime(next) ? next.name : "";
    if (next?.isSubject && next.name) followed.subject = next.name;
    change({
      columns: next ? columns.with(index, next) : columns.toSpliced(index, 1),
      options: followed,
    });
  };
  const move = (column: Keyed, to: number) => {
    if (to >= 0 && to < columns.length)
      change({ options, columns: columns.filter((one) => one !== column).toSpliced(to, 0, column) });
  };
  const add = () => {
    const column = keyed({ name: "", type: "TEXT" });
    setAdded(column.key);
    change({ options, columns: [...columns, column] });
  };

  return (
    <>
      {nameField && <div className="fields">{nameField}</div>}
      <Infer
        onInferred={({ columns, event_time }) =>
          change({
            columns: withSubject(withKey(columns, primaryKey(schema.columns)), options.subject),
            options: { ...options, event_time: event_time ?? "" },
          })
        }
      />
      <div className="stack tight">
        <h3>Columns</h3>
        {columns.map((column, index) => {
          const set = (part: Partial<Keyed>) => replace(index, { ...column, ...part });
          const extra = (key: string) => ({
            value: column.options?.[key] ?? "",
            onChange: (value: string) => set({ options: { ...column.options, [key]: value } }),
          });
          return (
            <div key={column.key} className="column" role="group" aria-label={`Column ${index + 1}`}>
              <Input
                bare
                label="Column name"
                placeholder="name"
                autoFocus={column.key === added}
                value={column.name}
                onChange={(name) => set({ name })}
              />
              <Select
                bare
                label="Type"
                choices={TYPES}
                value={column.type}
                onChange={(type) =>
                  set({ type, options: { path: column.options?.path ?? "", from: column.options?.from ?? "" } })
                }
              />
              <div className="extras">
                <Input bare label="Path" placeholder={isTime(column) ? "path" : "path, if nested"} {...extra("path")} />
                {isTime(column) && (
                  <Input
                    bare
                    label="Format"
                    placeholder="format"
                    title="Such as %d/%m/%Y %H:%M. ISO 8601 needs none."
                    {...extra("format")}
                  />
                )}
              </div>
              <div className="row">
                <Check label="Required" checked={column.required ?? false} onChange={(required) => set({ required })} />
                <Check label="Key" checked={column.isPrimary ?? false} onChange={(isPrimary) => set({ isPrimary })} />
              </div>
              <div className="buttons">
                <IconButton
                  label="Move up"
                  icon={ArrowUp}
                  aria-disabled={index === 0}
                  onClick={() => move(column, index - 1)}
                />
                <IconButton
                  label="Move down"
                  icon={ArrowDown}
                  aria-disabled={index === columns.length - 1}
                  onClick={() => move(column, index + 1)}
                />
                <IconButton label="Remove column" icon={X} onClick={() => replace(index)} />
              </div>
              {showsMore && (
                <div className="extras more">
                  <Select bare label="Part of the record" choices={PARTS} {...extra("from")} />
                  {isNumber(column) && (
                    <>
                      <Input
                        bare
                        label="Thousands separator"
                        placeholder="thousands mark"
                        {...extra("thousands_separator")}
                      />
                      <Input bare label="Currency" placeholder="currency" {...extra("currency")} />
                    </>
                  )}
                  {hasDecimals(column) && (
                    <Input bare label="Decimal separator" placeholder="decimal mark" {...extra("decimal_separator")} />
                  )}
                </div>
              )}
            </div>
          );
        })}
        <div className="spread">
          <Button icon={Plus} onClick={add}>
            Add column
          </Button>
          <Check label="Show options for Kafka and numbers" checked={showsMore} onChange={setWantsMore} />
        </div>
      </div>
      <div className="fields">
        <Select
          label="Event time"
          hint="The column that dates an event"
          choices={[
            ["", "When it arrives"],
            ...columns.filter((one) => one.name && isTime(one)).map(({ name }) => name),
          ]}
          {...option("event_time")}
        />
        {primaryKey(columns).length ? (
          <>
            <Select
              label="Version"
              hint="Of the events with one key, the highest is the row"
              choices={[["", "The latest write"], ...columns.filter(canBeVersion).map(({ name }) => name)]}
              {...option("version")}
            />
            <Input label="Deleted if" hint="A condition, such as op = 'delete'" {...option("deleted")} />
          </>
        ) : (
          <Input
            label="Duplicate key"
            hint="Columns that, with the event time, identify an event"
            {...option("dedup_key")}
          />
        )}
        <Input label="Time zone" hint="For times written without one" placeholder="UTC" {...option("time_zone")} />
        <Select
          label="Subject"
          hint="The column by which a person is erased"
          choices={[["", "None"], ...columns.filter(canBeSubject).map(({ name }) => name)]}
          value={options.subject ?? ""}
          onChange={(subject) => change({ columns: withSubject(columns, subject), options: { ...options, subject } })}
        />
        <Input
          label="Retention"
          hint="How long raw records are kept, such as 90d"
          placeholder="for ever"
          {...option("retention")}
        />
        {showsMore && (
          <Select
            label="Messages"
            hint="What other producers write"
            choices={FORMATS}
            value={options.format === "json" ? "" : (options.format ?? "")}
            onChange={(format) =>
              change({ columns, options: { ...options, format, envelope: "", schema: "", message: "" } })
            }
          />
        )}
        {showsMore && !options.format?.startsWith("protobuf") && (
          <Select
            label="Envelope"
            hint="What each event is wrapped in"
            choices={[
              ["", "None"],
              ...(options.format === "avro-confluent" ? [] : [["connect", "Kafka Connect's"] as const]),
              ["debezium", "Debezium's change events"],
            ]}
            {...option("envelope")}
          />
        )}
        {showsMore && options.format === "protobuf" && (
          <>
            <Input
              label="Schema file"
              hint="A .proto file that the project's files already name"
              {...option("schema")}
            />
            <Input label="Message type" hint="If the file has several" {...option("message")} />
          </>
        )}
      </div>
    </>
  );
}
