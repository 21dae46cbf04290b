import { useAnswer } from "../api/answers";
import { named, useStatus } from "../api/resources";
import type { Definition } from "../api/types";
import { Collection } from "../editing/Collection";
import { Editor } from "../editing/Editor";
import { stateBadge } from "../editing/running";
import { useRoute } from "../route";
import { quoteName } from "../sql/text";
import { Code, Tabs } from "../ui/layout";
import { Failure, Loaded } from "../ui/states";
import { RowsTable } from "../ui/tables";
import { CompleteSince } from "./Forgetting";
import { QueryLink, selectAll } from "./query/Query";
import { Steps } from "./Steps";

function template(all: Definition[]) {
  const stream = all.find(({ kind }) => kind === "stream");
  const time = stream?.options.event_time;
  const from = `FROM ${quoteName(stream?.name ?? "my_stream")}`;
  const query = time
    ? `SELECT date_trunc('hour', ${quoteName(time)}) AS hour, count(*) AS events\n${from}\nGROUP BY 1`
    : `SELECT count(*) AS events\n${from}`;
  return `CREATE MATERIALIZED VIEW my_view AS\n${query}`;
}

export const Views = () => (
  <Collection
    title="Views"
    about="A materialized view is a query that Brackish keeps answered, over all history and up to the latest event."
    noun="view"
    holds={({ kind }) => kind === "view" || kind === "materialized view" || kind === "table"}
    badge={stateBadge}
    actions={({ name }) => <QueryLink name={name} />}
    create={(all) => <Editor template={template(all)} />}
    detail={(definition) => <View definition={definition} />}
  />
);

function View({ definition }: { definition: Definition }) {
  const [, , tab] = useRoute();
  const view = named(useStatus().data?.views, definition.name);
  // A reference table is read from a file of the project, so only `brackish apply` can change it.
  const editor =
    definition.kind === "table" ? <Code label="Definition">{definition.sql}</Code> : <Editor definition={definition} />;
  return (
    <>
      <Failure error={view?.failure} />
      <CompleteSince view={view} />
      <Tabs
        base={["views", definition.name]}
        current={tab}
        tabs={[
          ["rows", "First rows", <FirstRows name={definition.name} />],
          ["definition", "Definition", editor],
          ["steps", "How it is kept", <Steps view={view} />],
        ]}
      />
    </>
  );
}

export function FirstRows({ name }: { name: string }) {
  const answer = useAnswer({ sql: selectAll(name) }, { every: 3000 });
  return <Loaded query={answer}>{(answer) => <RowsTable label="First rows" answer={answer} />}</Loaded>;
}
