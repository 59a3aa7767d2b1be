// The types of the API's responses, as far as the page uses them. They serve the
// type check only, and /api/v1/openapi.json has the other fields.

export type {
  ComponentChildren as Children,
  VNode,
} from "../.ci/node_modules/preact";

/** The user who is logged in. */
export type Actor = { user: string; admin: boolean };
export type Session = {
  id: number | null;
  caller: Actor | null;
  public_queue: boolean;
  cluster_name: string;
};
export type Cluster = {
  settings: { partitions: { name: string; default: boolean }[] };
};
export type Token = {
  name: string | null;
  id: number;
  kind: string;
  subject: string;
  created_at: string;
  expires_at: string | null;
};

/** An array's id, and how many of its tasks are in each state. */
export type ArraySummary = {
  job_id: number;
  tasks: number;
  states: Record<string, number>;
};

export type ExpectedStart = {
  expected_start?: string | null;
  certainty?: "by" | "about" | "unknown";
  without_limit?: string | null;
};

/** A job as a table shows it. Durations are in seconds. */
export type JobRow = ExpectedStart & {
  id: number;
  label: string;
  name: string;
  user: string;
  state: string;
  reason: { code: string; text: string } | null;
  array: ArraySummary | null;
  nodes: string;
  remote?: { cluster: string; id: string | null; nodes: string | null };
  cpus: number;
  gpus: number;
  memory_mib: number | null;
  time_limit: number | null;
  queued_at: string;
  ended_at: string | null;
  elapsed: number | null;
  gpu_idle_for: number | null;
  warnings?: string[];
};

export type Job = JobRow & {
  partition: string;
  starts: number;
  hold: object | null;
  stdout: string;
  stderr: string;
  allocation: { node: string; gpus?: number[] }[];
  request: {
    interactive?: boolean;
    notebook?: boolean;
    sweep?: object;
    args?: string[];
    comment?: string;
    chdir?: string;
    container?: { image: string };
    account?: string;
    dependency?: string;
  };
};

export type SweepTask = {
  label: string;
  index: number;
  parameters: Record<string, string>;
  state: string;
  elapsed: number | null;
  last_line: string | null;
};
export type SweepPage = {
  parameters: string[];
  tasks: SweepTask[];
  next: number | null;
};

export type JobPage = { jobs: Job[]; next: string | null };
export type QueuePart = { total: number; jobs: JobRow[] };
export type Queue = {
  running: QueuePart;
  waiting: QueuePart;
  ended: JobRow[];
  own_next: JobRow | null;
  users: string[];
};
export type JobEvent = {
  at: string;
  label: string;
  kind: string;
  by: string | null;
  detail: string;
};

/** The response to a submission with `test_only`. */
export type DryRun = ExpectedStart & {
  allocation: {
    node: string;
    cpus: number;
    memory_mib: number;
    gpus?: number[];
    gpu_memory_mib?: number;
  }[];
  at_once: boolean;
  notices: string[];
};

/** Why a job waits. */
export type Why = ExpectedStart & {
  reason: JobRow["reason"];
  nodes: string[];
  ahead: string[];
  would_start_with: string[];
};

/** A boost or a limit for one user. */
export type Rule = {
  user: string;
  kind: "boost" | "limit";
  max: { gpus: number | null; cpus: number | null; jobs: number | null };
  until: string;
};
export type Reservation = {
  name: string;
  nodes: string[];
  gpus: number[];
  gpu_count?: { count: number; type?: string };
  users: string[];
  from: string;
  until: string;
};
export type Shares = { rules: Rule[]; reservations: Reservation[] };

export type LabNode = {
  name: string;
  state: string;
  reason: string | null;
  withdrawal: object | null;
  notes: string[];
  cpus: number;
  memory_mib: number;
  booked_cpus: number;
  booked_memory_mib: number;
  jobs: { user: string }[];
};

export type Gpu = {
  node: string;
  index: number;
  type: string;
  state:
    | "free"
    | "reserved"
    | "claimed"
    | "stranded"
    | "held"
    | "shared"
    | "outside"
    | "drained"
    | "faulty"
    | "unsupported"
    | "offline";
  reason: string | null;
  fault: { text: string } | null;
  withdrawal: { reason: string } | null;
  utilization: number | null;
  memory_mib: number | null;
  used_memory_mib: number | null;
  jobs: {
    label: string;
    user: string;
    name: string;
    declared_memory_mib: number | null;
    idle_for: number | null;
  }[];
  outsiders: {
    user: string | null;
    command: string | null;
    container?: string;
    job?: number;
    harmless?: boolean;
  }[];
};

/** What a job requested and used. `cpu` and `gpu` are fractions. */
export type Efficiency = {
  seconds: number;
  cpus: number;
  cpu: number | null;
  memory_mib: number;
  peak_memory_mib: number | null;
  gpus: number;
  gpu: number | null;
  peak_gpu_memory_mib: number | null;
  time_limit: number | null;
};

/** One sample of a job's use of a node. */
export type Point = {
  until_ms: number;
  cpus: number | null;
  memory_mib: number | null;
  gpu_utilization?: (number | null)[];
  gpu_memory_mib?: (number | null)[];
};

/** Tasks that failed in the same way. */
export type Failure = {
  state: string;
  tasks: number;
  example: string;
  cause: string;
  last_lines: string[];
  diagnosis: string | null;
};

export type Spread = { least: number; median: number; most: number };

export type Usage = {
  efficiency: Efficiency | null;
  advice: string[];
  series: Record<string, { points: Point[] }>;
  spread: {
    tasks: number;
    seconds: Spread | null;
    cpu: Spread | null;
    gpu: Spread | null;
  } | null;
  failures: Failure[];
};

export type ReportRow = {
  median_wait_minutes: number | null;
  p95_wait_minutes: number | null;
  key: string;
  started: number;
  gpu_hours: number;
  gpu_hours_measured: number;
  gpu_hours_used: number | null;
  cpu_hours: number;
  outside_gpu_hours: number;
};

export type Report = {
  since: string;
  rows: ReportRow[];
  total: ReportRow;
  other_clusters: ReportRow[];
  capacity: {
    since: string;
    gpu_hours: number;
    held: number;
    used: number | null;
    outside: number;
    waited_for_gpu_hours: number;
    hours_all_taken: number;
  } | null;
};
