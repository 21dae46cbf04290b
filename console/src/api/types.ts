// The console's names for the shapes of the public HTTP API. They come from `generated.ts`, which `npm run types`
// makes from the description of the server at BRACKISH_URL, or else at 127.0.0.1:7070.

import type { components } from "./generated";

type Schemas = components["schemas"];

/** `T` with narrower types for some of its fields. It fails to compile if `T` lacks one, or cannot hold its values. */
type Narrowed<T, Fields extends { [K in keyof Fields]: K extends keyof T ? T[K] : never }> = Omit<T, keyof Fields> &
  Fields;

/** A part of an answer. The description calls each field that can be null optional, but the server sends it as null. */
type Sent<Name extends keyof Schemas> = Required<Schemas[Name]>;

// Written by hand, since the description says only "string" or "object" for these.

export type Kind = "stream" | "table" | "view" | "materialized view" | "model" | "source" | "sink" | "alert";
type ViewKind = "live" | "virtual" | "refused";
type ConnectorState = "running" | "paused" | "failing" | "stopped";
type Measures = { log_loss: number; auc: number | null; mean: number | null };
type Scores = { examples: number; positives: number; live: Measures; batch: Measures; base_rate: Measures };
type Prediction = { probability: number; low: number; high: number };

// The rest follow the description.

export type Refusal = Schemas["Problem"];
export type Mistake = Schemas["Mistake"];

export type Role = Schemas["Role"];
export type Me = Sent<"Caller">;
export type User = Sent<"UserInfo">;
/** Only the answer that makes a token has its secret. */
export type CreatedToken = Narrowed<Sent<"TokenInfo">, { token: string }>;
export type Token = Omit<CreatedToken, "token">;

export type Question = Schemas["Question"];
export type Answer = Schemas["Rows"];
export type Rows = Pick<Answer, "columns" | "rows">;
export type Row = Answer["rows"][number];
export type Column = Schemas["ResultColumn"];
export type Predictions = Narrowed<Schemas["Predictions"], { predictions: Prediction[] }>;
export type Saved = Sent<"Saved">;
export type Written = Schemas["Written"];

export type Definition = Narrowed<Sent<"Definition">, { kind: Kind }>;
export type Options = Definition["options"];
/** A column that is new in a form has only a name and a type. */
export type DeclaredColumn = Column & Partial<Schemas["Column"]>;
export type Inferred = Sent<"Inferred">;
export type Applied = Narrowed<Sent<"Changed">, { definition: Definition | null }>;
export type Connection = Sent<"Connection">;
export type Tested = Schemas["Tested"];

export type Partition = Schemas["PartitionStatus"];
export type StreamStatus = Sent<"StreamStatus">;
export type Step = Schemas["StepStatus"];
export type ViewStatus = Narrowed<Sent<"ViewStatus">, { kind: ViewKind }>;
export type ConnectorStatus = Narrowed<Sent<"ConnectorStatus">, { state: ConnectorState }>;
type AlertStatus = Narrowed<Sent<"AlertStatus">, { state: ConnectorState }>;
export type ModelStatus = Narrowed<
  Sent<"ModelStatus">,
  { scores: Scores | null; history: Narrowed<Schemas["Earlier"], { scores: Scores }>[] }
>;
export type Trouble = Schemas["Trouble"];
export type FailingTask = Sent<"FailingTask">;
export type Status = Narrowed<
  Schemas["Status"],
  {
    streams: StreamStatus[];
    views: ViewStatus[];
    models: ModelStatus[];
    sources: ConnectorStatus[];
    sinks: ConnectorStatus[];
    alerts: AlertStatus[];
    failing_tasks: FailingTask[];
  }
>;

export type Generation = Schemas["Generation"];
export type Job = Sent<"Job">;
export type NewJob = Schemas["NewJob"];
