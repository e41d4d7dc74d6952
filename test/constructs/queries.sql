-- Queries that the fuzzer does not make, one to a line.  Each must be incremental.

-- Domains, whose constraints must not meet padding.
select t.id, u.d from t full join u on u.tid=t.id;
select d, count(*) from t group by rollup(d);
select array_agg(d order by id) from t;
select g, min(d), max(l), sum(d), count(distinct d) from t group by g;
select dl, count(*), array_agg(id order by id) from t group by dl;
select t.id, (select u.d from u where u.id=t.id limit 1) from t;
select t.id, (select t2.d from t t2 where t2.id=t.g) from t;

-- Equality that is not built in, collations, and keys of unlike types.
select t.id, u.id uid from t join u on t.ci is not distinct from u.ci;
select t.id, u.id uid, nullif(t.ci,u.ci), case t.ci when u.ci then 1 when 'k1' then 2 else 0 end from t, u;
select t.id from t where ci in (select ci from u);
select t.id from t where ci not in (select ci from u where id<3);
select t.id from t where ci in ('k1','k2');
select ci, count(*) from t join u using (ci) group by 1;
select t.id, u.id uid from t left join u on t.b=u.b;
select t.id from t where exists (select from u where u.b=t.s);
select t.id from t where exists (select from u where u.s=t.s collate blind);
select t.id, u.id uid from t left join u on t.v=u.v;
select t.id, u.id uid from t left join u on t.c=u.v;
select t.id, u.id uid from t left join u on t.nm=u.s;
select t.id, u.id uid from t left join u on t.p=u.p;
select t.id, u.id uid from t left join u on t.a=u.a;
select t.id, u.id uid from t left join u on t.a&&u.a;
select t.id, u.id uid from t left join u on t.r @> u.id;
select t.id, u.id uid from t left join u on t.l<u.l;

-- Keys with no hash function, and columns with no equality.
select m, bt, count(*) from t group by 1,2;
select p, a, max(iv), avg(iv), sum(m) from t group by 1,2;
select id, j, pt from t;
select id, j, pt, count(*) from t group by id;
select t.id, t.j, t.pt, count(u.id) from t left join u on u.tid=t.id group by t.id;

-- Whole rows and records.
select to_jsonb(t) from t;
select t.id, to_jsonb(u) from t left join u on u.tid=t.id;
select t.id, u is null, count(u) from t left join u on u.tid=t.id group by 1,2;
select to_jsonb(vt) from vt;
select to_jsonb(s) from (select id, g as "G g" from t) s;
select g, jsonb_agg(s order by id) from (select id, g from t) s group by g;
select t.id, (select json_agg(q) from (select distinct u.id, u.s from u where u.tid=t.id order by u.id) q)::text from t;
select to_jsonb(jj) from (vt join (select tid id, n from u) uu using (id)) jj;
select count(distinct (g,s)) from t;

-- Functions that return rows, and subqueries that read no table.
select id, (two(id)).*, (p).x from t;
select id, two(id)::text from t;
select t.id, z.* from t, two(t.id) z;
select t.id, z.*, z::text zz from t left join many(t.id) z on z.x>1;
select t.id, z.* from t, rows from (many(t.id), generate_series(1,2)) with ordinality z;
select t.id, e.* from t, json_to_record(t.j) e(k int, a json);
select id, (select sum(e) from unnest(a) e), array(select e*id from unnest(a) e order by 1 desc) from t;
select id from t where exists (select from json_array_elements_text(j->'a') e join u on u.id=e::int);
select id, (select count(*) from u where u.tid=(t.j->>'k')::int) from t;
select id, (select count(*) from u, json_array_elements_text(t.j->'a') e where u.id=e::int) from t;

-- Rows compared with subqueries.
select id from t where g in (values (1),(2));
select id from t where (g,id) in (values (1,1),(2,2));
select id from t where (g,id) < any (select tid,id from u);
select id, (g,id) = (select tid,id from u where id=1 limit 1) from t;
select id from t where id = any (array(select tid from u));

-- Aggregates of an outer query, constant keys, and empty select lists.
select g, (select max(t.id)+count(*) from u) from t group by g;
select g, (select count(*) from u where u.id<max(t.id)) from t group by g;
select g, (select grouping(g)+count(*) from u) from t group by cube(g);
select 1 as one, count(*) from t group by rollup(1);
select k, count(*), 1 as o from (select 1 k from t) z group by rollup(k);
select from t;
select 1;
select count(*) from t having count(*)>9;
select 1 from t having true;

-- A subquery's order, LIMIT and OFFSET.
select array_agg(id) from (select id from t order by id desc) z;
select string_agg(s,',') from (select s from t order by id desc limit 4) z;
select id, row_number() over () from (select id from t order by id desc) z;
select * from (select id from t order by id desc) z limit 2;
select id from t order by id limit (select count(*) from u)/3;
select id from t order by id offset 3;
select g from t order by g offset 1 fetch first 2 rows with ties;
select id from t order by id limit all;
select id from t limit 0;

-- Set-returning functions in the select list.
select unnest(a) e, count(*) from t group by 1;
select distinct unnest(a) from t;
select id, generate_series(1,g), sum(id) over (order by id) from t;

-- Direct arguments, and window frames.
select g, percentile_disc(g/10.0) within group (order by id), rank(3) within group (order by id) from t group by g;
select g+1 k, percentile_disc((g+1)/10.0) within group (order by id) from t group by g+1;
select id, sum(id) over (order by ts range between interval '2 days' preceding and current row exclude ties), count(*) filter (where g>1) over (order by g groups between current row and unbounded following) from t;
select id, sum(id) over (order by id rows between 1 following and 2 following), nth_value(id,2) over (order by id rows between 3 preceding and 1 preceding), lag(s,1,'z') over (order by id), ntile(3) over (order by id) from t;

-- The clock, stable functions and constants.
select id from t where ts > now() - interval '200 years';
select id, age(da::timestamp) > '1 year' from t;
select id from t where da < current_date and ts < localtimestamp and ts > current_date - interval '100 years';
select dy, count(t.id) from generate_series(current_date-1, current_date, '1 day') dy left join t on t.ts<dy group by 1;
select to_char(ts,'YYYY Mon'), date_trunc('month',ts), ts::date dd, ts::text tt, concat(id,s), format('%s',n), l::text from t;
select id, 0.1::float8+f ff, '-1 day +2 hours'::interval, '2020-02-03'::date, e'a\\b''c', '{NULL,"NULL"}'::text[], '-0'::float8 z, -2147483648 mi, 1e10 big from t;

-- Recursive and correlated CTEs.
with recursive r(n) as (select 1 union all select n+1 from r where n<5) select t.id from r join t on t.id=r.n;
with recursive r(n) as (select min(id) from u union select n+1 from r where n<5) select t.id from r join t on t.id=r.n;
with recursive r(n) as (select min(id) from u union all select n+1 from r where n<5) cycle n set cy using path select t.id from r join t on t.id=r.n;
with b as (select id from u), c as (with recursive r(n) as (select min(id) from b union select n+1 from r,b where n=b.id) table r) select t.id from c join t on t.id=c.n where t.id in (table b);
select id, (with recursive r(n) as (select t.id union all select n-1 from r where n>1) select sum(n) from r) from t;
select id, (with z as (select * from u where u.tid=t.id) select count(*) from z, z z2 where z.id in (select id from z)) from t;

-- Outer joins with outer references.
select t.id, z.* from t, lateral (select a.id i, b.id k, t.g from (select id from u where tid=t.id) a full join (select id from u where id>t.id+5) b on a.id=b.id) z;
select t.id, u.id i, z.q from t left join (u join lateral (select t.id+u.id q) z on true) on u.tid=t.id;

-- Set operations on unlike types.
select id from t union select n from u;
select s from t union all select s collate "C" from u;
select v from t intersect select s from u;
select null union all select s from t;

-- Aggregates of unusual arguments.
select min(s collate "C"), max(v), max(c) mc, min(a) ma, min(b) is null from t;
select count('a'), count(null) c2, count(pt) c3, count(p) c4, count(t) c5 from t;
select var_pop(n), stddev(n), stddev_pop(id), variance(id::bigint*1000000007), stddev(n/7) s7, avg(n/3) from t;
select corr(id,g) is null, bit_and(id), bool_and(g>1), every(g>0), range_agg(r) from t;

-- Syntax that must survive being written out.
select id from t where (g,s) > (1,'s1');
select id, a[1:1], jb['k'], greatest(g,2), g is distinct from 1 d1, id between symmetric 5 and 2 b1, s like 's%' l1, s similar to 's1' s1, extract(day from ts), ts at time zone 'utc', overlay(s placing 'x' from 1) from t;
select z.* from (select row(g,id) r1, row(g,id) r2, id from t) y, lateral (select y.id, r1=r2 e) z;

-- The first rows of each key.
select distinct on (g) g, id, j from t order by g, id desc;
select * from (select id, rank() over (partition by g order by s) r from t) z where r<=2;
select * from (select id, dense_rank() over (order by s) r from t) z where 2>=r;
select t.id, z.id zid from t left join (select id,tid,row_number() over (partition by tid order by id) rn from u) z on z.tid=t.id and rn=1;

-- Other subqueries.
select id, case when g is not null then (select count(*) from u where u.id=10/t.g) end from t;
select id, (select s from u where u.id=t.id and u.id>5) from t;
select id, array(select a from u where u.tid=t.id order by u.id) from t;
select id, array(select d from u where u.tid=t.id order by u.id) from t;
select id, pg_typeof(d) = 'pos'::regtype, d::numeric, coalesce(d,1) from t;
select id from t where s ~ any (select s from u);
select id from t where not (s ~ all (select s from u where id<2));

-- An outer value that leaves a lateral subquery is an ordinary key from then on.
select id from u where u.tid <= any (select distinct l.x from t, lateral (select t.g x, count(*) k from u where u.tid=t.g) l);
select u.id, z.k from u left join (select l.x, l.k from t, lateral (select t.g x, count(*) k from u where u.tid=t.g) l group by 1,2) z on z.k=u.tid;
select id, l.* from t, lateral (select t.g k, t.g+1 z, count(*) n from u group by rollup(t.g)) l;

-- Functions in the select list expand after DISTINCT ON, and in order.
select distinct on (g) g, unnest(a) e from t order by g, id desc;
select array(select unnest(a) from t order by id);
select string_agg(e::text, ',') from (select unnest(a) e from t order by id desc) z;
select id, unnest(a) from t order by id desc limit 3;
select g, unnest(a) from t order by g fetch first 1 row with ties;

-- One input twice with no columns, collations of subqueries, keys with no hash function.
with z as (select * from t) select count(*) from z x, z y;
with z as (select from t) select from z x, z y;
select id from (select id, s collate "C" x from t) z where x < 's2' collate "und-x-icu";
select s::tsvector, count(*) from t group by 1;

-- A threshold under OR, and ranges through other joins.
select id from t where g is null or ts > now() or s = 's1';
select t.id, u.id uid from t join u on u.tid=t.id where t.g = 1 or u.n > (select avg(n) from u);
select t.id, x.id xid from t left join u on u.id=t.id join u x on t.id between x.id and x.id+1;
