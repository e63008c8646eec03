// The JSON of `tinacos::protocol::admin`, for the type checker. This file is not served.

interface Key {
  tenant: string;
  group: string;
  dataId: string;
}
interface Page<T> {
  totalCount: number;
  pageNumber: number;
  pagesAvailable: number;
  pageItems: T[];
}
interface Summary extends Key {
  id: number;
  type: string;
  md5: string | null;
  size: number;
  time: number;
  desc: string | null;
  beta: boolean;
  tags: string[];
}
interface Version {
  revision: number;
  operation: "create" | "update" | "delete";
  time: number;
  author: string;
  source: string;
  md5: string | null;
  size: number;
  type?: string;
  desc?: string;
  appName?: string;
  configTags?: string;
  encryptedDataKey?: string;
  betaIps?: string[];
  content?: string;
}
interface Listener {
  address: string;
  md5: string | null;
  current: boolean;
  beta: boolean;
  tag: string | null;
  idleSeconds: number;
}
interface Namespace {
  namespace: string;
  namespaceShowName: string;
  namespaceDesc: string | null;
  configCount: number;
}
interface ImportReport {
  applied: boolean;
  created: Key[];
  updated: Key[];
  unchanged: Key[];
  skipped: Key[];
  conflicts: Key[];
}
interface Permission {
  resource: string;
  action: string;
}
interface Account {
  username: string;
  admin: boolean;
  roles: string[];
  permissions: Permission[];
}
interface Problem {
  line: number;
  column: number;
  message: string;
}
interface ClusterNode {
  address: string;
  up: boolean;
  isSelf: boolean;
  revision: number;
  heldPolls: number;
}
interface Upstream {
  address: string;
  up: boolean;
  problem: string | null;
  ageSeconds: number | null;
  keys: number;
  betas: Key[];
}
interface Status {
  version: string;
  mode: "standalone" | "cluster" | "mirror";
  problem: string | null;
  auth: boolean;
  uptimeSeconds: number;
  revision: number;
  configs: number;
  heldPolls: number;
  storeBytes: number;
  nodes: ClusterNode[];
  upstream: Upstream | null;
}

/** A config's base content, or its beta or one of its tags. */
interface Target extends Key {
  beta?: boolean;
  tag?: string;
}
type Params = Record<string, unknown> | Target;
type Child = Node | string | false | null | undefined | Child[];
/** Builds a page from its URL's parameters. The signal fires when the person leaves. */
type View = (params: URLSearchParams, signal: AbortSignal) => Promise<Child>;
