/* Keeps together the code that most nodes never run.
 *
 * Linux maps 64 KB of a program around each page that it touches. Left among the rest, this code
 * would be resident on every Pi. Each line is one group, which stays on the disk unless it is used.
 */
SECTIONS {
  .text.optional : {
    *(.text.*parquet* .text.*brotli* .text.*arrow_ipc* .text.*flatbuffers* .text.*lz4_flex* .text.*4snap*)
    *(.text.*arrow_cmp* .text.*arrow_data*equal* .text.*arrow_data*transform* .text.*arrow_*ictionar* .text.*arrow_*_dict*)
    *(.text.*arrow_*list* .text.*arrow_*run* .text.*arrow_*union* .text.*arrow_*view* .text.*arrow_*struct* .text.*arrow_*fixed_size* .text.*arrow_*map_array*)
    *(.text.*zlib_rs* .text.*flate2* .text.*encoding_rs*)
    *(.text.*rustls* .text.*4ring* .text.*webpki* .text.*3der* .text.*x509*)
    *libring-*(.text .text.*)
    *(.text.*postgres*)
    *(.text.*wasmi* .text.*wasmparser*)
    *(.text.*ureq* .text.*hyper*client* .text.*observe*client*)
    *(.text.*hyper* .text.*axum* .text.*4http* .text.*prometheus* .text.*fogline*observe*)
    *(.text.*zookeeper*)
    *(.text.*fogline_scheduler* .text.*protocol*cloud* .text.*node*cloud* .text.*topics*controller* .text.*topics*place* .text.*topics*profile*)
    *(.text.*node*lab* .text.*cli*demo* .text.*cli*topics* .text.*cli*run* .text.*cli*simulate* .text.*indicatif* .text.*clap_builder*output* .text.*clap_complete* .text.*clap_mangen*)
    *(.text.*cli*peek* .text.*cli*query* .text.*cli*grid* .text.*cli*rereadable* .text.*connectors*infer* .text.*sql*ad_hoc* .text.*sql*declaration* .text.*sql*4edit*)
    *(.text.*cli*4init* .text.*cli*status* .text.*cli*explain* .text.*cli*replay* .text.*cli*5cloud* .text.*cli*5check* .text.*cli*3api* .text.*toml*3ser* .text.*toml_writer*)
    *(.text.*transport*5topic* .text.*transport*outlets* .text.*transport*inlets* .text.*transport*4port* .text.*transport*send_queue* .text.*node*broker*query*)
    *(.text.*regex_automata* .text.*regex_syntax* .text.*expr*pattern*)
    *(.text.*expr*4json* .text.*expr*5lists* .text.*operators*nested* .text.*operators*unnest*)
    *(.text.*expr*4wasm* .text.*expr*strptime* .text.*expr*strftime* .text.*expr*printf* .text.*operators*digest*)
    *(.text.*join*interval* .text.*join*asof* .text.*join*window* .text.*join*store* .text.*operators*4fill*)
    *(.text.*aggregate*comoment* .text.*aggregate*hyperloglog* .text.*aggregate*quantile* .text.*aggregate*multiset* .text.*aggregate*ordered* .text.*aggregate*product* .text.*aggregate*distinct*)
    *(.text.*omq_shm* .text.*omq_*udp* .text.*omq_*ipc* .text.*omq_*inproc*)
    *(.text.*sqlparser*fmt* .text.*sqlparser*Spanned* .text.*sqlparser*parse_alter* .text.*sqlparser*Statement* .text.*sqlparser*3ddl*)
    *(.text.*Parser*parse_create_[a-su]* .text.*Parser*parse_drop* .text.*Parser*parse_show* .text.*Parser*parse_grant* .text.*Parser*parse_copy* .text.*Parser*parse_merge* .text.*Parser*parse_pipe* .text.*Parser*parse_*declare* .text.*dialect*snowflake*)
    *(.text.*slice*sort*quicksort* .text.*slice*sort*drift4* .text.*slice*sort*heapsort* .text.*slice*sort*small_sort* .text.*slice*sort*_stable* .text.*slice*sort*pivot* .text.*slice*sort*merge* .text.*slice*sort*select*)
    *(.text.*connectors*files* .text.*connectors*tls* .text.*connectors*csv* .text.*connectors*influx* .text.*registry*http* .text.*registry*zeromq*)
    *(.text.*topics*model* .text.*topics*experiment* .text.*topics*config* .text.*graph*explain* .text.*graph*flink*)
    *(.text.*engine*global* .text.*node*results* .text.*node*journal* .text.*node*targets* .text.*store*outbox* .text.*connectors*delivery*)
    *(.text.*operators*sessions* .text.*operators*4over* .text.*operators*3due* .text.*aggregate*tally* .text.*aggregate*statistics*)
    *(.text.*arrow_select*interleave* .text.*arrow_select*4take*)
    *(.text.*registry*mqtt* .text.*rumqttc* .text.*connectors*login*)
    *(.text.*node*broker* .text.*topics*broker* .text.*topics*channel* .text.*protocol*3fog* .text.*node*3fog*)
    *(.text.ZSTD_*FindBestMatch* .text.ZSTD_*lazy* .text.ZSTD_*greedy* .text.ZSTD_*doubleFast* .text.ZSTD_*_bt* .text.ZSTD_*_opt* .text.ZSTD_bt* .text.ZSTD_ldm* .text.ZSTD_*extDict* .text.ZSTD_*dictMatch*)
    *(.text.*fmt..Debug* .text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.unlikely.*)
  }
} INSERT AFTER .text;
