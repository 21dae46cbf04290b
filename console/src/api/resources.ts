// What pages read and write. Reads are shared between components, and repeated while the window is visible.

import { MutationCache, QueryCache, QueryClient, useMutation, useQuery } from "@tanstack/react-query";
import { call, hasStatus } from "./client";
import { Meter } from "./rates";
import type { Connection, Definition, Me, Saved, Status } from "./types";

function noticeLogout(error: Error) {
  if (hasStatus(error, 401)) void cache.invalidateQueries({ queryKey: ["session"] }, { cancelRefetch: false });
}

export const cache: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onError: noticeLogout }),
  mutationCache: new MutationCache({ onError: noticeLogout }),
  // The server is often on this machine, so it matters not whether the browser is online.
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

/** Null when nobody is logged in. */
export const useSession = () =>
  useQuery({
    queryKey: ["session"],
    queryFn: () =>
      call<Me>("GET", "/v1/session").catch((error: unknown) => {
        if (hasStatus(error, 401)) return null;
        throw error;
      }),
    refetchInterval: 30_000,
  });

/** The list that the answer at `address` has under `field`. */
export const useList = <T>(address: string, field: string, every = 3000) =>
  useQuery({
    queryKey: ["resource", address],
    queryFn: async ({ signal }) => (await call<Record<string, T[]>>("GET", address, { signal }))[field] ?? [],
    refetchInterval: every,
  });

export const useDefinitions = () => useList<Definition>("/v1/definitions", "definitions");
export const useConnections = () => useList<Connection>("/v1/connections", "connections", 30_000);
export const useSavedQueries = () => useList<Saved>("/v1/queries", "queries", 5000);

export interface LiveStatus extends Status {
  /** Records a second, for each stream, source and sink that has been seen twice. */
  rates: Map<string, number>;
}

const meter = new Meter();

export const useStatus = () =>
  useQuery({
    queryKey: ["status"],
    queryFn: async ({ signal }): Promise<LiveStatus> => {
      const status = await call<Status>("GET", "/v1/status", { signal });
      const counts = [...status.streams, ...status.sources, ...status.sinks].map(
        (one) => [one.name, one.records] as const,
      );
      return { ...status, rates: meter.rates(performance.now(), new Map(counts)) };
    },
    refetchInterval: 1000,
  });

/** A write. It counts as done once the lists on the page show its effect. */
export const useAction = <Input = void, Output = unknown>(act: (input: Input) => Promise<Output>) =>
  useMutation({
    mutationFn: act,
    onSuccess: () => {
      void cache.invalidateQueries({ queryKey: ["status"] });
      return cache.invalidateQueries({ queryKey: ["resource"] });
    },
  });

export const named = <T extends { name: string }>(all: T[] | undefined, name: string | null | undefined) =>
  all?.find((one) => one.name === name);

/** Sources, sinks and alerts are run by the connectors role, and no query can read them. */
export const isConnector = ({ kind }: Definition) => kind === "source" || kind === "sink" || kind === "alert";
