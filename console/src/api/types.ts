// The shapes of the public HTTP API, as far as the console reads them.

export type Role = "viewer" | "editor" | "admin";
export type Options = Record<string, string>;

export interface Me {
  name: string;
  role: Role;
  read: string | null;
  open: boolean;
}
export interface User {
  name: string;
  role: Role;
  read: string | null;
  created: string;
}
export interface Token {
  id: string;
  name: string;
  user: string;
  role: Role;
  streams: string[] | null;
  created: string;
  expires: string | null;
}

export interface Column {
  name: string;
  type: string;
}
export interface DeclaredColumn extends Column {
  required?: boolean;
  options?: Options;
}
export type Row = Record<string, unknown>;
export interface Rows {
  columns: Column[];
  rows: Row[];
}
export interface Answer extends Rows {
  generation: number;
  as_of: string;
}

export type Kind = "stream" | "table" | "view" | "materialized view" | "model" | "source" | "sink";
export interface Definition {
  name: string;
  kind: Kind;
  sql: string;
  owner: string | null;
  file: string | null;
  etag: string;
  editable: boolean;
  reads: string[];
  stream: string | null;
  options: Options;
  columns: DeclaredColumn[];
}
export interface Applied {
  revision: number;
  changes: string[];
  warnings: string[];
  losses: string[];
  report: string;
  definition: Definition | null;
}
export interface Mistake {
  line: number;
  column: number;
  message: string;
}

export interface Connection {
  name: string;
  kind: string;
  source_options: string[] | null;
  sink_options: string[] | null;
}
export interface Tested {
  ok: boolean;
  message: string;
  sample: string[];
}

export interface Partition {
  epoch: number;
  partition: number;
  cut: number;
  archived: number;
  linked: number;
  end: number;
}
export interface StreamStatus {
  name: string;
  paused: boolean;
  records: number;
  events: number;
  set_aside: Record<"bad" | "duplicate" | "excluded", number>;
  lag: number;
  unarchived: number;
  partitions: Partition[];
}
export interface ViewStatus {
  name: string;
  kind: "live" | "batch-only" | "virtual" | "refused";
  reason: string | null;
  stored_rows: number;
  failure: string | null;
}
export interface ConnectorStatus {
  name: string;
  connection: string;
  state: "running" | "paused" | "failing" | "stopped";
  records: number;
  last_records: string | null;
  lag: number | null;
  failure: string | null;
}
export interface Measures {
  log_loss: number;
  auc: number | null;
}
export interface Scores {
  examples: number;
  live: Measures;
  batch: Measures;
  base_rate: Measures;
}
export interface ModelStatus {
  name: string;
  trained_examples: number;
  learned_examples: number;
  weights: number;
  scores: Scores | null;
  history: { generation: number; until: string; scores: Scores }[];
  failure: string | null;
}
export interface Trouble {
  name: string;
  message: string;
}
export interface FailingTask {
  task: string;
  stream: string | null;
  cause: string;
  tries: number;
  since: string;
}
export interface Status {
  revision: number;
  generation: { number: number; age_seconds: number; took_seconds: number };
  streams: StreamStatus[];
  views: ViewStatus[];
  models: ModelStatus[];
  sources: ConnectorStatus[];
  sinks: ConnectorStatus[];
  bytes: Record<string, number>;
  failing_tasks: FailingTask[];
  failures: Trouble[];
  warnings: Trouble[];
}

export interface Generation {
  number: number;
  revision: number;
  mode: string;
  published: string;
  took_seconds: number;
  events: number;
  retained: boolean;
}
export interface Job {
  id: number;
  kind: string;
  full: boolean;
  state: "queued" | "running" | "done" | "failed" | "cancelled";
  user: string;
  created: string;
  progress: string | null;
  output: string | null;
  error: string | null;
}
export interface Saved {
  name: string;
  sql: string;
  read: string | null;
  pinned: boolean;
  chart: unknown;
  owner: string;
  etag: string;
}
