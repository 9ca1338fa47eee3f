/** Programs whose arguments name another program or a script. An option that is not known here ends the reading. */

interface Syntax {
  /** Options that stand alone, and those whose value is the next word. */
  flags?: RegExp;
  valued?: RegExp;
  /** How many words stand between the options and the command. */
  operands?: number;
}

const INIT: Syntax = { flags: /^-[sgvwc]+$|^--(?:single-child|verbose)$/, valued: /^-[per]$|^--rewrite$/ };
const AS_USER: Syntax = { operands: 1 };

const LAUNCHERS = new Map<string, Syntax>(
  Object.entries({
    env: { flags: /^-i?$|^--ignore-environment$|^--unset=|^\w+=/, valued: /^-u$/ },
    exec: { flags: /^-[cl]+$/, valued: /^-a$/ },
    command: { flags: /^-p$/ },
    nohup: {},
    setsid: { flags: /^-[cfw]+$/ },
    time: { flags: /^-[pv]$/ },
    nice: { flags: /^-n?-?\d+$|^--adjustment=/, valued: /^-n$/ },
    ionice: { flags: /^-[cn]\d$|^-t$/, valued: /^-[cn]$/ },
    stdbuf: { flags: /^-[ioe]\w+$/, valued: /^-[ioe]$/ },
    timeout: {
      flags: /^-[sk]\w+$|^--(?:foreground|preserve-status|signal=|kill-after=)/,
      valued: /^-[sk]$/,
      operands: 1,
    },
    flock: { flags: /^-[nxsoe]+$/, valued: /^-[wE]$/, operands: 1 },
    xargs: { flags: /^-[0rt]+$|^-[nPIL].|^--no-run-if-empty$/, valued: /^-[nPILd]$/ },
    sudo: { flags: /^-[EHn]+$|^\w+=/, valued: /^-[ug]$/ },
    gosu: AS_USER,
    "su-exec": AS_USER,
    tini: INIT,
    "tini-static": INIT,
    "dumb-init": INIT,
    catatonit: INIT,
  }),
);

/** The words after the options and operands. */
function afterOptions({ flags, valued, operands = 0 }: Syntax, args: string[]): string[] {
  let next = 0;
  for (let word = args[0]; word !== undefined && word !== "--"; word = args[next]) {
    if (valued?.test(word)) next += 2;
    else if (flags?.test(word)) next += 1;
    else return word.startsWith("-") ? [] : args.slice(next + operands);
  }
  return args.slice(next + 1 + operands);
}

/** The command that `name` goes on to run, if it is such a program. */
export function launchedBy(name: string, args: string[]): string[] {
  const syntax = LAUNCHERS.get(name);
  return syntax ? afterOptions(syntax, args) : [];
}

export const isShell = (name: string): boolean => /^(?:a|ba|da|k|z)?sh$/.test(name);

const SHELL: Syntax = { valued: /^[-+][a-zA-Z]*[oO]$/, flags: /^[-+][a-zA-Z]+$|^--(?:login|no(?:rc|profile)|posix)$/ };
const INTERPRETER = /^(?:python|node|perl|ruby|php)[\d.]*$/;

/** What a shell or an interpreter is to run: the text after `-c`, or a file. */
export function scriptOf(name: string, args: string[]): { text?: string; file?: string } {
  if (INTERPRETER.test(name)) return { file: afterOptions({ flags: /^-[uBO]+$/ }, args)[0] };
  if (!isShell(name)) return {};
  const rest = afterOptions(SHELL, args);
  const options = args.slice(0, args.length - rest.length);
  if (options.some((option) => /^-[a-zA-Z]*c/.test(option))) return { text: rest[0] };
  // With -s the script comes from standard input, and the words are its arguments.
  return options.some((option) => /^-[a-zA-Z]*s/.test(option)) ? {} : { file: rest[0] };
}
