/* Linux maps code in pieces of 64 KB, so code that runs together is kept together, and a server
   maps less of what it never runs. The patterns are parts of mangled names, and the first that
   matches wins. One that matches nothing only costs some memory. */
SECTIONS {
  .text.grouped : {
    /* The client, and what is built on it */
    *(.text.*tinacos6client* .text.*tinacos..client* .text.*ureq* .text._ZN4http*)
    *(.text.*tinacos5admin* .text.*tinacos..admin* .text.*tinacos4sync* .text.*tinacos..sync*)
    *(.text.*server6mirror* .text.*server7cluster* .text.*3sys7process*)
    /* Archives and formats */
    *(.text.*tinacos7archive* .text.*8transfer* .text.*3zip* .text.*zlib_rs* .text.*flate2*)
    *(.text.*tinacos6format* .text.*yaml_rust2* .text.*roxmltree* .text.*similar*)
    *(.text.*serde_json2de* .text.*serde_json..de* .text.*serde_core..de* .text.*5slice4sort*)
    /* The operator's endpoints, and logins */
    *(.text.*3api7history* .text.*3api9listeners* .text.*3api10namespaces* .text.*3api6search*)
    *(.text.*3api8accounts* .text.*server4auth* .text.*argon2* .text.*blake2*)
    /* Gets, publishes and polls */
    *(.text.*server3api[4-9]* .text.*4http7request* .text.*tiny_http..client*)
    *(.text.*catalog..writer* .text.*catalog5edits* .text.*store11transaction*)
    /* Backtraces and help */
    *(.text.*5gimli4read* .text.*9addr2line[0-9]* .text.*rustc_demangle* .text.*miniz_oxide*)
    *(.text.*clap_complete* .text.*13help_template* .text.*clap_builder5error*)
    /* The command line */
    *(.text._ZN7tinacos3run*)
    *(.text.*clap_builder*)
  }
} INSERT AFTER .text;
