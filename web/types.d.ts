// What the page uses of the server's replies, which docs/openapi.json describes in full.

interface Props {
  role?: "router";
  model_alias: string;
  tenant: string;
  is_sleeping: boolean;
  modalities: { vision: boolean };
  default_generation_settings: { n_ctx: number };
}

interface ListedModel {
  id: string;
  capabilities: string[];
  status: { value: string; failed?: boolean; progress?: { value?: number } };
}

interface Entry {
  id: string;
  bytes: number;
  tokens: number;
  hash: string;
  for: "chat" | "completion";
  cached: boolean;
  cached_tokens: number;
  cached_in: string[];
  updated_at: number;
  filename: string | null;
  pages: number | null;
  unread_pages: number[];
  original: { name: string } | null;
}

interface StoredDocument extends Entry {
  text: string;
  page_starts?: number[];
}

/** Offsets count code points. */
interface Place {
  document: string;
  start: number;
  end: number;
  page?: number;
}

interface Passage extends Place {
  text: string;
}

interface Hit extends Passage {
  match: { start: number; end: number };
}

interface SearchReport {
  method: "document" | "composed" | "passages" | "none";
  sources: Place[];
}

type Cell = string | number | boolean | null;

interface EachProgress {
  total: number;
  resumed: number;
  done: number;
  time_ms: number;
}

interface EachRow {
  document: string;
  name: string;
  cells: Cell[];
  choices: { finish_reason: string }[];
}

type EachEvent = { columns: string[]; documents: string[] } | { progress: EachProgress } | EachRow;

interface PromptProgress {
  total: number;
  cache: number;
  processed: number;
  time_ms: number;
}

interface Timings {
  cache_n: number;
  prompt_n: number;
  prompt_ms: number;
  cache: { source: string; reason: string; restore_ms: number };
}

interface Chunk {
  choices?: {
    delta: { content?: string; reasoning_content?: string; citations?: Passage[] };
    finish_reason: string | null;
  }[];
  prompt_progress?: PromptProgress;
  timings?: Timings;
  search?: SearchReport;
  object?: string;
}

interface Tier {
  bytes: number;
  budget: number | null;
}

interface Sums {
  requests: number;
  reused_tokens: number;
  read_tokens: number;
  saved_ms: number;
}

interface Minute extends Sums {
  time: number;
}

interface Branch {
  parent: number | null;
  begin: number;
  end: number;
  text: string;
  documents: string[];
  checkpoints: number;
  pins: number;
  truncated: boolean;
}

interface Difference {
  before: string;
  sent: string;
  known: string;
}

interface Lookup {
  time: number;
  model: string;
  route: string;
  finished: boolean;
  prompt_tokens: number;
  reused_tokens: number;
  matched: number;
  source: string;
  reason: string;
  prompt_ms: number;
  difference: Difference | null;
}

interface CacheReport {
  ram: Tier;
  disk: Tier;
  tree: Branch[];
  read_ms_per_token: number | null;
  totals: Sums;
  timeline: Minute[];
  requests: Lookup[];
}

// TypeScript's own declarations lack this.
interface Window {
  trustedTypes?: {
    createPolicy<Rules>(name: string, rules: Rules): Rules;
  };
}
