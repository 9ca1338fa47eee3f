/** Whether to run the long forms, which are too slow for every change. */
export const FULL = Boolean(process.env.FULL);
