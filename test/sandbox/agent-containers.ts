import type { ContainerRunner } from "./containers.ts";

/** The agent's containers are simulated like any others. */
export const runAgentContainer: ContainerRunner = () => undefined;
