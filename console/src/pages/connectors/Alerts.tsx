import { useAnswer } from "../../api/answers";
import type { Definition, Options } from "../../api/types";
import { Collection } from "../../editing/Collection";
import { Editor, type FormKind } from "../../editing/Editor";
import { useRoute } from "../../route";
import { createAlert, queryOf } from "../../sql/statements";
import { quoteName } from "../../sql/text";
import { Tabs } from "../../ui/layout";
import { SqlEditor } from "../../ui/SqlEditor";
import { Loaded } from "../../ui/states";
import { RowsTable } from "../../ui/tables";
import { ConnectionFields } from "./ConnectionFields";
import { connectorPage, streamNames } from "./Connectors";
import { AlertHealth } from "./Health";

/** It selects no count, since the whole row is the key, and each new count would fire anew. */
function template(all: Definition[]) {
  const [name = "my_stream"] = streamNames(all);
  const time = all.find((one) => one.name === name)?.options.event_time;
  const recent = time ? `\nWHERE ${quoteName(time)} > now() - INTERVAL '5 minutes'` : "";
  return `SELECT 'no events' AS problem\nFROM ${quoteName(name)}${recent}\nHAVING count(*) = 0`;
}

const alertForm = (all: Definition[], definition?: Definition): FormKind<{ query: string; options: Options }> => ({
  blank: { query: template(all), options: {} },
  read: ({ sql, options }) => ({ query: queryOf(sql), options }),
  write: (name, { query, options }) => createAlert(name, options, query),
  fields: (form, change, nameField) => (
    <>
      {nameField && <div className="fields">{nameField}</div>}
      <ConnectionFields side="alert" options={form.options} onChange={(options) => change({ ...form, options })} />
      <div className="stack tight">
        <h3>
          What it watches <small>each row fires once, and resolves when it goes</small>
        </h3>
        <SqlEditor
          label="What it watches"
          value={form.query}
          readOnly={definition?.editable === false}
          onChange={(query) => change({ ...form, query })}
        />
      </div>
    </>
  ),
});

export const Alerts = () => (
  <Collection
    title="Alerts"
    about="An alert runs a query again and again, and tells a webhook, Slack or Alertmanager when a row appears and when it goes."
    noun="alert"
    holds={({ kind }) => kind === "alert"}
    {...connectorPage(alertForm)}
    detail={(definition, all) => <Alert definition={definition} all={all} />}
  />
);

function Alert({ definition, all }: { definition: Definition; all: Definition[] }) {
  const [, , tab] = useRoute();
  const editor = <Editor isConnector definition={definition} kind={alertForm(all, definition)} />;
  return (
    <>
      <AlertHealth name={definition.name} />
      <Tabs
        base={["alerts", definition.name]}
        current={tab}
        tabs={[
          ["history", "History", <History name={definition.name} />],
          ["definition", "Definition", editor],
        ]}
      />
    </>
  );
}

// An id ends in a counter, so of two notices made at one moment the later has the longer id, or else the greater.
const HISTORY = `SELECT date_trunc('second', n."at") AS "at", status, "row", error,
  date_trunc('second', since) AS since, delivered
  FROM system.alerts n WHERE alert = $1 ORDER BY n."at" DESC, length(id) DESC, id DESC LIMIT 200`;

function History({ name }: { name: string }) {
  const notices = useAnswer({ sql: HISTORY, params: [name], read: "live" });
  return (
    <>
      <small>The latest 200 notices, newest first. Each has its row as it was when it fired.</small>
      <Loaded query={notices}>
        {(notices) => <RowsTable label="Notices" answer={notices} empty="Nothing has fired yet" />}
      </Loaded>
    </>
  );
}
