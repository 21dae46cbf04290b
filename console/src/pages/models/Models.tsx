import { type ReactNode, useState } from "react";
import { useAnswer } from "../../api/answers";
import { named, useStatus } from "../../api/resources";
import type { Definition, ModelStatus, ViewStatus } from "../../api/types";
import { BarList } from "../../charts/BarList";
import { Plot } from "../../charts/Plot";
import { Collection } from "../../editing/Collection";
import { Editor } from "../../editing/Editor";
import { stateBadge } from "../../editing/running";
import { count, percent, plain } from "../../format";
import { useRoute } from "../../route";
import { quoteName } from "../../sql/text";
import { Switch } from "../../ui/controls";
import { Stats, Tabs } from "../../ui/layout";
import { Empty, Failure, Loaded } from "../../ui/states";
import { QueryLink } from "../query/Query";
import { Steps } from "../Steps";
import { FirstRows } from "../Views";
import { Predict } from "./Predict";

function template(all: Definition[]) {
  const stream = all.find(({ kind }) => kind === "stream");
  return `CREATE MODEL my_model WITH (label = 'outcome') AS
SELECT amount > 100 AS outcome, -- what to predict: true or false
       country, device          -- the features to predict it from
FROM ${quoteName(stream?.name ?? "my_stream")}`;
}

export const Models = () => (
  <Collection
    title="Models"
    about="A model predicts a probability. It learns online from each example, and every recompute fits it afresh."
    noun="model"
    holds={({ kind }) => kind === "model"}
    badge={stateBadge}
    actions={({ name }) => <QueryExamples name={name} />}
    create={(all) => <Editor template={template(all)} />}
    detail={(definition) => <Model definition={definition} />}
  />
);

/** A model over a view keeps its rows as a view of its own name. Other models cannot be read. */
const useKeptRows = (name: string) => named(useStatus().data?.views, name);

const QueryExamples = ({ name }: { name: string }) => useKeptRows(name) && <QueryLink name={name} />;

function Model({ definition }: { definition: Definition }) {
  const [, , tab] = useRoute();
  const status = useStatus();
  const view = useKeptRows(definition.name);
  const { event_time: time, label_wait: wait } = definition.options;
  const ofView: [string, string, ReactNode][] = [
    ["rows", "First rows", <FirstRows name={definition.name} />],
    ["steps", "How it is kept", <Steps view={view} />],
  ];
  const performance = (
    <>
      {wait && (
        <small>
          A row waits for its label, and is learned once its <code>{time}</code> is {wait} old.
        </small>
      )}
      <Loaded query={status}>{({ models }) => <Learning model={named(models, definition.name)} view={view} />}</Loaded>
      <div className="tiles">
        <Weights name={definition.name} />
        <Predict key={definition.etag} definition={definition} />
      </div>
    </>
  );
  return (
    <Tabs
      base={["models", definition.name]}
      current={tab}
      tabs={[
        ["learning", "Learning", performance],
        ["definition", "Definition", <Editor definition={definition} />],
        ...(view ? ofView : []),
      ]}
    />
  );
}

const CURVES = [
  ["live", "Live weights", "--links"],
  ["batch", "Batch weights", "--batch"],
  ["base_rate", "Base rate", "--muted"],
] as const;

function Learning({ model, view }: { model: ModelStatus | undefined; view: ViewStatus | undefined }) {
  const [measure, setMeasure] = useState<"log_loss" | "auc">("log_loss");
  if (!model) return null;
  const failure = model.failure ?? view?.failure;
  if (failure) return <Failure error={failure} />;
  const { scores, history } = model;
  const spans = [...history.map((span) => span.scores), ...(scores && model.learned_examples ? [scores] : [])];
  let seen = 0;
  const xs = spans.map(({ examples }) => (seen += examples));
  const marks = CURVES.map(([key, label, colour]) => ({
    label,
    colour,
    isDashed: key === "base_rate",
    values: spans.map((span) => span[key][measure]),
  }));
  return (
    <>
      <Stats
        items={[
          ["Trained on", count(model.trained_examples), "examples"],
          ["Learned since", count(model.learned_examples), view ? `examples, lag ${count(view.lag)}` : "examples"],
          [
            "Log loss",
            scores?.live.log_loss.toFixed(3) ?? "–",
            scores ? `base rate ${scores.base_rate.log_loss.toFixed(3)}` : undefined,
          ],
          ["AUC", scores?.live.auc?.toFixed(3) ?? "–"],
          scores?.live.mean == null
            ? ["Mean prediction", "–"]
            : ["Mean prediction", percent(scores.live.mean), `actual ${percent(scores.positives / scores.examples)}`],
        ]}
      />
      <div className="spread">
        <h3>
          Learning curve{" "}
          <small>
            by examples scored, each before it was learned. {measure === "auc" ? "Higher" : "Lower"} is better.
          </small>
        </h3>
        <Switch
          label="Measure"
          value={measure}
          choices={[
            ["log_loss", "Log loss"],
            ["auc", "AUC"],
          ]}
          onChange={setMeasure}
        />
      </div>
      {spans.length ? (
        <Plot label="Learning curve" type="line" isTime={false} xs={xs} marks={marks} height={200} />
      ) : (
        <Empty title="No scores yet">The curve gains a point with each generation in which examples arrive.</Empty>
      )}
    </>
  );
}

const STRONGEST = `SELECT feature, weight FROM system.model_weights
  WHERE model = $1 AND feature <> '(intercept)' ORDER BY abs(weight) DESC, feature LIMIT 12`;

function Weights({ name }: { name: string }) {
  const weights = useAnswer({ sql: STRONGEST, params: [name], read: "live" }, { every: 3000 });
  return (
    <div className="stack tight">
      <h3>
        Strongest weights <small>above zero makes it likelier</small>
      </h3>
      <Loaded query={weights}>
        {({ rows }) =>
          rows.length ? (
            <BarList
              label="Strongest weights"
              names={rows.map((row) => plain(row.feature))}
              series={[{ label: "Weight", values: rows.map((row) => Number(Number(row.weight).toFixed(3))) }]}
            />
          ) : (
            <Empty title="No weights yet" />
          )
        }
      </Loaded>
    </div>
  );
}
