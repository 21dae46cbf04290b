// Chooses one of the connections in the settings, and fills in the options that its kind takes.

import { named, useConnections } from "../../api/resources";
import type { Connection, Options } from "../../api/types";
import { capitalised } from "../../format";
import { type Choice, Input, Select } from "../../ui/controls";
import { Loaded, Notice } from "../../ui/states";

type Side = "source" | "sink" | "alert";

/** By option, or by the side or the connection's kind and the option where the meaning differs. */
const HINTS: Partial<Record<string, string>> = {
  path: "Added to the connection's address",
  "files path": "A folder. By default, the name",
  every: "How often, such as 30s or 5m",
  timeout: "For one request, such as 30s",
  records: "Where the records are, such as data.items",
  stamp: "A field to add, with the poll's time",
  polls_into: "A stream that gets a record for each poll",
  polls_keep: "The fields to list in that record",
  query: "A SELECT to read, in place of a table",
  incrementing: "A column of rising whole numbers",
  timestamp: "A column set by each insert and update",
  wait: "How long to look for late commits",
  key: "Columns, separated by commas",
  primary_key: "Columns, separated by commas",
  "cassandra primary_key": "As in CQL, such as (region), id",
  "alert every": "How often it looks. By default, 10s",
  "alert key": "Columns that tell its rows apart",
  for: "How long a row must stay to fire",
  stale_after: "When data is too old. By default, 1m",
};

const CHOICES: Partial<Record<string, Choice[]>> = {
  "source follow": [
    ["", "By polling"],
    ["log", "The database's log"],
  ],
  "sink start_from": [
    ["", "The earliest event"],
    ["latest", "Now"],
  ],
  "sink format": [
    ["", "JSON"],
    ["avro-confluent", "Avro"],
  ],
  "alert format": [
    ["", "JSON"],
    ["slack", "Slack"],
    ["alertmanager", "Alertmanager"],
  ],
};

/** A source that follows a log takes none of the options for polling. */
const LOG_OPTIONS = ["table", "follow"];

/** An alert takes these with or without a connection. */
const ALERT_OPTIONS = ["every", "for", "key", "stale_after"];
const RECEIVER_OPTIONS = ["path", "format", "timeout"];

/** The options that go with a connection, or nothing if this side cannot use it. */
function taken(connection: Connection | undefined, side: Side) {
  if (side !== "alert") return connection?.[`${side}_options`];
  if (!connection) return ALERT_OPTIONS;
  // Whoever may give an HTTP connection to a sink may give it to an alert.
  return connection.kind === "http" && connection.sink_options ? [...RECEIVER_OPTIONS, ...ALERT_OPTIONS] : null;
}

export function ConnectionFields({
  side,
  options,
  onChange,
}: {
  side: Side;
  options: Options;
  onChange: (options: Options) => void;
}) {
  return (
    <Loaded query={useConnections()}>
      {(all) => {
        const usable = all.filter((one) => taken(one, side));
        if (!usable.length && !options.connection && side !== "alert") {
          return (
            <Notice>
              <p>
                There is no connection for a {side === "sink" ? "destination" : side} yet. Connections hold addresses
                and secrets, so whoever runs Brackish adds them to <code>brackish.toml</code>, as{" "}
                <code>[connections.NAME]</code>. Editors can use only those whose <code>editors</code> setting allows
                it.
              </p>
            </Notice>
          );
        }
        const none: Choice[] = side === "alert" ? [["", "None: only keep the history"]] : [];
        const chosen = named(usable, options.connection);
        const offered = options.follow ? LOG_OPTIONS : (taken(chosen, side) ?? []);
        const keys = new Set([...offered, ...Object.keys(options).filter((key) => options[key])]);
        keys.delete("connection");
        const choose = (connection: string) => {
          const kept = Object.entries(options).filter(([key]) => taken(named(usable, connection), side)?.includes(key));
          onChange({ ...Object.fromEntries(kept), connection });
        };
        return (
          <div className="fields">
            <Select
              label="Connection"
              value={options.connection ?? ""}
              choices={[...none, ...usable.map(({ name, kind }) => [name, `${name} (${kind})`] as const)]}
              onChange={choose}
            />
            {[...keys].map((key) => {
              const choices = CHOICES[`${side} ${key}`];
              const field = {
                label: capitalised(key.replaceAll("_", " ")),
                hint: HINTS[`${side} ${key}`] ?? HINTS[`${chosen?.kind ?? ""} ${key}`] ?? HINTS[key],
                value: options[key] ?? "",
                onChange: (value: string) => onChange({ ...options, [key]: value }),
              };
              return choices ? <Select key={key} choices={choices} {...field} /> : <Input key={key} {...field} />;
            })}
          </div>
        );
      }}
    </Loaded>
  );
}
