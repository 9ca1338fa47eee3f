/** The kernel knows a file by its real path. These are the symbolic links that the common base images have. */

/** Debian, Ubuntu and Red Hat have merged the first four into /usr; Alpine has not. Nearly every image links the others. */
const LINKED_FOLDERS: [link: string, real: string][] = [
  ["/bin/", "/usr/bin/"],
  ["/sbin/", "/usr/sbin/"],
  ["/lib/", "/usr/lib/"],
  ["/lib64/", "/usr/lib64/"],
  ["/var/run/", "/run/"],
  ["/var/lock/", "/run/lock/"],
];

/** Where a path leads in the images that link one of its folders. */
export function throughFolderLink(path: string): string | undefined {
  const [link, real] = LINKED_FOLDERS.find(([folder]) => path.startsWith(folder)) ?? [];
  return link && real + path.slice(link.length);
}

/** Programs that are a link to another in nearly every image, with what they are commonly linked to. */
const LINKED_PROGRAMS = new Map(
  Object.entries({
    sh: ["dash", "bash", "busybox"],
    awk: ["mawk", "gawk", "busybox"],
    nc: ["nc.openbsd", "nc.traditional", "ncat", "busybox"],
    netcat: ["nc.openbsd", "nc.traditional"],
    vi: ["vim.basic", "vim.tiny", "busybox"],
    python: ["python3.N"],
    python3: ["python3.N"],
  }),
);

export const linkedProgramsOf = (name: string): string[] => LINKED_PROGRAMS.get(name) ?? [];
