; The worker pool. Names after a dollar sign are the numbers in job.py and pool.py.
;
; The launching thread starts on the job alone. Only at its first poll does it offer the job to the workers,
; so a small launch never touches them. One launch owns the pool at a time; others run on their own thread.

declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @memset(ptr, i32, i64)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyByteArray_AsString(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)
declare void @Py_DecRef(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyErr_Occurred()
declare void @PyErr_Clear()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare i32 @PyErr_CheckSignals()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.umin.i64(i64, i64)

define internal ptr @word(ptr %base, i64 %index) alwaysinline {
  %word = getelementptr i64, ptr %base, i64 %index
  ret ptr %word
}

define internal i64 @get(ptr %base, i64 %index) alwaysinline {
  %word = call ptr @word(ptr %base, i64 %index)
  %value = load atomic i64, ptr %word seq_cst, align 8
  ret i64 %value
}

define internal ptr @follow(ptr %base, i64 %index) alwaysinline {
  %value = call i64 @get(ptr %base, i64 %index)
  %pointer = inttoptr i64 %value to ptr
  ret ptr %pointer
}

define internal void @put(ptr %base, i64 %index, ptr %value) alwaysinline {
  %word = call ptr @word(ptr %base, i64 %index)
  store ptr %value, ptr %word
  ret void
}

; Return a new arena, aligned to a cache line. If there is no room, end the launch and return null.
define internal ptr @new_arena(ptr %job) alwaysinline {
entry:
  %bytes = call i64 @get(ptr %job, i64 $job_arena_bytes)
  %padded = add i64 %bytes, 64
  %memory = call ptr @malloc(i64 %padded)
  %missing = icmp eq ptr %memory, null
  br i1 %missing, label %fail, label %align
fail:
  %state = call ptr @word(ptr %job, i64 $job_outcome)
  cmpxchg ptr %state, i64 0, i64 $outcome_no_memory seq_cst seq_cst
  ret ptr null
align:
  %address = ptrtoint ptr %memory to i64
  %negated = sub i64 0, %address
  %skip = and i64 %negated, 63
  %arena = getelementptr i8, ptr %memory, i64 %skip
  %cleared = call i64 @get(ptr %job, i64 $job_cleared_bytes)
  call ptr @memset(ptr %arena, i32 0, i64 %cleared)
  call void @put(ptr %arena, i64 $header_status, ptr null)
  call void @put(ptr %arena, i64 $header_has_copies, ptr null)
  call void @put(ptr %arena, i64 $header_memory, ptr %memory)
  ret ptr %arena
}

define internal void @free_arena(ptr %arena) alwaysinline {
  %memory = call ptr @follow(ptr %arena, i64 $header_memory)
  call void @free(ptr %memory)
  ret void
}

; Claim some items and run them, or return false if none is left. They come from the core's own share, or else
; from the next share that has any. Claims shrink as a share nears its end.
; If the kernel may wait, a claim is one block, whose number goes into the arena.
define internal i1 @claim(ptr %context, ptr %job, ptr %arena) alwaysinline {
entry:
  %items = call i64 @get(ptr %job, i64 $job_items)
  %shares = call i64 @get(ptr %job, i64 $job_shares)
  %share_items = call i64 @get(ptr %job, i64 $job_share_items)
  %rank = call i64 @get(ptr %context, i64 $core_rank)
  %state = call i64 @get(ptr %job, i64 $job_outcome)
  %running = icmp eq i64 %state, 0
  br i1 %running, label %look, label %none
look:
  %tried = phi i64 [ 0, %entry ], [ %one_more, %elsewhere ]
  %turn = add i64 %rank, %tried
  %share = urem i64 %turn, %shares
  %start = mul i64 %share, %share_items
  %whole = add i64 %start, %share_items
  %stop = call i64 @llvm.umin.i64(i64 %whole, i64 %items)
  %counts = call ptr @word(ptr %job, i64 $job_claimed)
  %claimed = call ptr @word(ptr %counts, i64 %share)
  %taken = load atomic i64, ptr %claimed monotonic, align 8
  %next = add i64 %start, %taken
  %more = icmp ult i64 %next, %stop
  br i1 %more, label %take, label %elsewhere
take:
  %least = call i64 @get(ptr %job, i64 $job_least_claim)
  %resident = call i64 @get(ptr %job, i64 $job_resident)
  %pieces = call i64 @get(ptr %job, i64 $job_pieces)
  %left = sub i64 %stop, %next
  %piece = udiv i64 %left, %pieces
  %many = call i64 @llvm.umax.i64(i64 %piece, i64 %least)
  %waits = icmp ne i64 %resident, 0
  %count = select i1 %waits, i64 1, i64 %many
  %before = atomicrmw add ptr %claimed, i64 %count monotonic
  %first = add i64 %start, %before
  %got = icmp ult i64 %first, %stop
  br i1 %got, label %run, label %elsewhere
elsewhere:
  %one_more = add i64 %tried, 1
  %others = icmp ult i64 %one_more, %shares
  br i1 %others, label %look, label %none
run:
  %item = call ptr @word(ptr %arena, i64 $header_item)
  store i64 %first, ptr %item
  %end = add i64 %first, %count
  %last = call i64 @llvm.umin.i64(i64 %end, i64 %stop)
  %kernel = call ptr @follow(ptr %job, i64 $job_entry)
  call void %kernel(ptr %context, ptr %job, ptr %arena, i64 %first, i64 %last)
  ret i1 true
none:
  ret i1 false
}

; Give each block that was set aside another turn, and return how many are left. `%list` holds the first.
define internal i64 @resume(ptr %context, ptr %job, ptr %list) noinline {
entry:
  %kernel = call ptr @follow(ptr %job, i64 $job_entry)
  br label %each
each:
  %link = phi ptr [ %list, %entry ], [ %link, %drop ], [ %own_link, %keep ]
  %left = phi i64 [ 0, %entry ], [ %left, %drop ], [ %one_more, %keep ]
  %arena = load ptr, ptr %link
  %over = icmp eq ptr %arena, null
  br i1 %over, label %done, label %ask
ask:
  %own_link = call ptr @word(ptr %arena, i64 $header_following)
  %state = call i64 @get(ptr %job, i64 $job_outcome)
  %running = icmp eq i64 %state, 0
  br i1 %running, label %run, label %drop
run:
  %first = call i64 @get(ptr %arena, i64 $header_item)
  %last = add i64 %first, 1
  call void %kernel(ptr %context, ptr %job, ptr %arena, i64 %first, i64 %last)
  %status = call i64 @get(ptr %arena, i64 $header_status)
  %waits = icmp ne i64 %status, 0
  br i1 %waits, label %keep, label %drop
keep:
  %one_more = add i64 %left, 1
  br label %each
drop:
  %following = load ptr, ptr %own_link
  store ptr %following, ptr %link
  call void @free_arena(ptr %arena)
  br label %each
done:
  ret i64 %left
}

; Run items until none is left. A block that waits is set aside with its arena, since it may be waiting for one
; that has not started. Those set aside take turns, and while none of them ends, a quarter as many more start.
define internal void @work(ptr %context, ptr %job) noinline {
entry:
  %list = alloca ptr
  store ptr null, ptr %list
  %resident = call i64 @get(ptr %job, i64 $job_resident)
  br label %fresh
fresh:
  %aside = phi i64 [ 0, %entry ], [ %more_aside, %set_aside ], [ %left, %widen ]
  %quota = phi i64 [ 1, %entry ], [ %quota, %set_aside ], [ %wider, %widen ]
  %full = icmp uge i64 %aside, %quota
  br i1 %full, label %turns, label %allocate
allocate:
  %arena = call ptr @new_arena(ptr %job)
  %missing = icmp eq ptr %arena, null
  br i1 %missing, label %drain, label %start
start:
  %ran = call i1 @claim(ptr %context, ptr %job, ptr %arena)
  br i1 %ran, label %look, label %exhausted
look:
  %status = call i64 @get(ptr %arena, i64 $header_status)
  %waits = icmp ne i64 %status, 0
  br i1 %waits, label %set_aside, label %ended
ended:
  %alone = icmp eq i64 %aside, 0
  br i1 %alone, label %start, label %moved
moved:
  call void @free_arena(ptr %arena)
  br label %turns
set_aside:
  %head = load ptr, ptr %list
  call void @put(ptr %arena, i64 $header_following, ptr %head)
  store ptr %arena, ptr %list
  %more_aside = add i64 %aside, 1
  br label %fresh
turns:
  %left = call i64 @resume(ptr %context, ptr %job, ptr %list)
  br label %widen
widen:
  %stuck = icmp eq i64 %left, %aside
  %quarter = lshr i64 %left, 2
  %extra = select i1 %stuck, i64 %quarter, i64 0
  %sum = add i64 %left, %extra
  %wanted = add i64 %sum, 1
  %wider = call i64 @llvm.umin.i64(i64 %wanted, i64 %resident)
  br label %fresh
exhausted:
  %copies = call i64 @get(ptr %arena, i64 $header_has_copies)
  %tallied = icmp ne i64 %copies, 0
  br i1 %tallied, label %add_up, label %finished
add_up:
  %kernel = call ptr @follow(ptr %job, i64 $job_entry)
  call void %kernel(ptr %context, ptr %job, ptr %arena, i64 0, i64 0)
  br label %finished
finished:
  call void @free_arena(ptr %arena)
  %idle = icmp eq i64 %aside, 0
  br i1 %idle, label %done, label %drain
drain:
  %waiting = call i64 @resume(ptr %context, ptr %job, ptr %list)
  %some = icmp ne i64 %waiting, 0
  br i1 %some, label %drain, label %done
done:
  ret void
}

; Wake the thread that has set this flag, if one has. It sleeps on the lock, or is about to.
define internal void @wake(ptr %asleep, ptr %lock) alwaysinline {
entry:
  %flag = call i64 @get(ptr %asleep, i64 0)
  %is_set = icmp ne i64 %flag, 0
  br i1 %is_set, label %clear, label %done
clear:
  %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %sleeps = icmp ne i64 %was, 0
  br i1 %sleeps, label %release, label %done
release:
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}

; Take the pool if it is free, and wake the workers that the job can use.
define internal void @offer(ptr %context, ptr %job, ptr %pool) {
entry:
  %threads = call i64 @get(ptr %job, i64 $job_threads)
  %helpers = sub i64 %threads, 1
  %count = call i64 @get(ptr %pool, i64 $pool_helpers)
  %wanted = call i64 @llvm.umin.i64(i64 %helpers, i64 %count)
  %alone = icmp eq i64 %wanted, 0
  br i1 %alone, label %done, label %take
take:
  %owned = call ptr @word(ptr %pool, i64 $pool_owned)
  %outcome = cmpxchg ptr %owned, i64 0, i64 1 seq_cst seq_cst
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %publish, label %done
publish:
  %owns = call ptr @word(ptr %context, i64 $core_owns_pool)
  store i64 1, ptr %owns
  %slot = call ptr @word(ptr %pool, i64 $pool_job)
  store atomic ptr %job, ptr %slot seq_cst, align 8
  %generation = call ptr @word(ptr %pool, i64 $pool_generation)
  atomicrmw add ptr %generation, i64 1 seq_cst
  %workers = call ptr @follow(ptr %pool, i64 $pool_workers)
  br label %each
each:
  %number = phi i64 [ 0, %publish ], [ %following, %each ]
  %worker = getelementptr [$worker_size x i64], ptr %workers, i64 %number
  %asleep = call ptr @word(ptr %worker, i64 $worker_asleep)
  %lock = call ptr @follow(ptr %worker, i64 $worker_lock)
  call void @wake(ptr %asleep, ptr %lock)
  %following = add i64 %number, 1
  %again = icmp ult i64 %following, %wanted
  br i1 %again, label %each, label %done
done:
  ret void
}

; If Python has raised, stop the job. The first exception waits in it until the launch ends. Hold the GIL.
define internal void @keep_error(ptr %job) {
entry:
  %error = call ptr @PyErr_Occurred()
  %raised = icmp ne ptr %error, null
  br i1 %raised, label %stop, label %done
stop:
  %state = call ptr @word(ptr %job, i64 $job_outcome)
  store atomic i64 $outcome_interrupted, ptr %state seq_cst, align 8
  %type = call ptr @word(ptr %job, i64 $job_error)
  %earlier = call i64 @get(ptr %type, i64 0)
  %is_first = icmp eq i64 %earlier, 0
  br i1 %is_first, label %keep, label %drop
keep:
  %value = call ptr @word(ptr %type, i64 1)
  %traceback = call ptr @word(ptr %type, i64 2)
  call void @PyErr_Fetch(ptr %type, ptr %value, ptr %traceback)
  br label %done
drop:
  call void @PyErr_Clear()
  br label %done
done:
  ret void
}

; Let Python run its signal handlers.
define internal void @check_signals(ptr %job, ptr %thread) noinline {
entry:
  %state = call ptr @word(ptr %job, i64 $job_outcome)
  %now = load atomic i64, ptr %state seq_cst, align 8
  %already = icmp eq i64 %now, $outcome_interrupted
  br i1 %already, label %done, label %check
check:
  call void @PyEval_RestoreThread(ptr %thread)
  call i32 @PyErr_CheckSignals()
  call void @keep_error(ptr %job)
  call ptr @PyEval_SaveThread()
  br label %done
done:
  ret void
}

; Hand a report to Python. A callback of ctypes would lose what it raises, Ctrl-C included.
define void @lanewise_print(ptr %job, ptr %report) {
entry:
  %gil = call i32 @PyGILState_Ensure()
  %listener = call ptr @follow(ptr %job, i64 $job_listener)
  %address = ptrtoint ptr %report to i64
  %number = call ptr @PyLong_FromLongLong(i64 %address)
  %result = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %listener, ptr %number, ptr null)
  call void @keep_error(ptr %job)
  call void @Py_DecRef(ptr %number)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %gil)
  ret void
}

define internal i64 @poll(ptr %context) {
entry:
  %job = call ptr @follow(ptr %context, i64 $core_job)
  %thread = call ptr @follow(ptr %context, i64 $core_python_thread)
  %is_worker = icmp eq ptr %thread, null
  br i1 %is_worker, label %answer, label %launcher
launcher:
  %owns = call i64 @get(ptr %context, i64 $core_owns_pool)
  %shared = icmp ne i64 %owns, 0
  br i1 %shared, label %count, label %share
share:
  %pool = call ptr @follow(ptr %context, i64 $core_pool)
  call void @offer(ptr %context, ptr %job, ptr %pool)
  br label %count
count:
  %polls = call ptr @word(ptr %context, i64 $core_polls)
  %before = load i64, ptr %polls
  %after = add i64 %before, 1
  store i64 %after, ptr %polls
  %phase = urem i64 %after, $polls_per_signal_check
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %signals, label %answer
signals:
  call void @check_signals(ptr %job, ptr %thread)
  br label %answer
answer:
  %state = call i64 @get(ptr %job, i64 $job_outcome)
  %running = icmp eq i64 %state, 0
  %fuel = select i1 %running, i64 $refill, i64 0
  ret i64 %fuel
}

define internal void @begin(ptr %context, ptr %job, ptr %pool, ptr %thread, i64 %fuel) alwaysinline {
  store [$core_size x i64] zeroinitializer, ptr %context
  %a = call ptr @word(ptr %context, i64 $core_fuel)
  store i64 %fuel, ptr %a
  %b = call ptr @word(ptr %context, i64 $core_poll)
  store ptr @poll, ptr %b
  %c = call ptr @word(ptr %context, i64 $core_job)
  store ptr %job, ptr %c
  %d = call ptr @word(ptr %context, i64 $core_pool)
  store ptr %pool, ptr %d
  %e = call ptr @word(ptr %context, i64 $core_python_thread)
  store ptr %thread, ptr %e
  ret void
}

; Watch for a while for the workers to leave the job, then sleep until the last one does. The time limit on that
; sleep is only there for Ctrl-C.
define internal void @await_workers(ptr %job, ptr %pool, ptr %thread) {
entry:
  %asleep = call ptr @word(ptr %pool, i64 $pool_asleep)
  br label %watch
watch:
  %turn = phi i64 [ 0, %entry ], [ %following, %spin ], [ 0, %sleep ]
  %following = add i64 %turn, 1
  %busy = call i64 @get(ptr %pool, i64 $pool_busy)
  %idle = icmp eq i64 %busy, 0
  br i1 %idle, label %done, label %linger
linger:
  %patient = icmp ult i64 %turn, $spins
  br i1 %patient, label %spin, label %announce
spin:
  $relax
  br label %watch
announce:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %latest = call i64 @get(ptr %pool, i64 $pool_busy)
  %missed = icmp eq i64 %latest, 0
  br i1 %missed, label %cancel, label %sleep
cancel:
  ; If a worker has cleared the flag, it also releases the lock, which must then be taken.
  %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %unnoticed = icmp ne i64 %was, 0
  br i1 %unnoticed, label %done, label %sleep
sleep:
  %lock = call ptr @follow(ptr %pool, i64 $pool_lock)
  %taken = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 $microseconds_per_signal_check, i32 0)
  %woken = icmp ne i32 %taken, 0
  br i1 %woken, label %watch, label %signals
signals:
  call void @check_signals(ptr %job, ptr %thread)
  br label %sleep
done:
  ret void
}

; A built-in function for Python: its `self` is the pool's bytearray and its argument the job's. It gives up
; the GIL meanwhile, and returns the job's state.
define ptr @lanewise_launch(ptr %self, ptr %argument) {
entry:
  %context = alloca [$core_size x i64]
  %pool = call ptr @PyByteArray_AsString(ptr %self)
  %job = call ptr @PyByteArray_AsString(ptr %argument)
  %thread = call ptr @PyEval_SaveThread()
  call void @begin(ptr %context, ptr %job, ptr %pool, ptr %thread, i64 $first_fuel)
  call void @work(ptr %context, ptr %job)
  %own_edges = call ptr @follow(ptr %context, i64 $core_edges)
  call void @put(ptr %job, i64 $job_edges, ptr %own_edges)
  %owns = call i64 @get(ptr %context, i64 $core_owns_pool)
  %shared = icmp ne i64 %owns, 0
  br i1 %shared, label %withdraw, label %done
withdraw:
  %slot = call ptr @word(ptr %pool, i64 $pool_job)
  store atomic ptr null, ptr %slot seq_cst, align 8
  call void @await_workers(ptr %job, ptr %pool, ptr %thread)
  %owned = call ptr @word(ptr %pool, i64 $pool_owned)
  store atomic i64 0, ptr %owned seq_cst, align 8
  br label %done
done:
  call void @PyEval_RestoreThread(ptr %thread)
  %state = call i64 @get(ptr %job, i64 $job_outcome)
  %kept = call ptr @word(ptr %job, i64 $job_error)
  %type = call ptr @follow(ptr %kept, i64 0)
  %is_kept = icmp ne ptr %type, null
  br i1 %is_kept, label %restore, label %answer
restore:
  %value = call ptr @follow(ptr %kept, i64 1)
  %traceback = call ptr @follow(ptr %kept, i64 2)
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret ptr null
answer:
  %number = call ptr @PyLong_FromLongLong(i64 %state)
  ret ptr %number
}

; A worker's life: watch for a new generation for a while, then sleep until woken.
define void @lanewise_worker(ptr %self) {
entry:
  %context = alloca [$core_size x i64]
  %pool = call ptr @follow(ptr %self, i64 $worker_pool)
  %number = call i64 @get(ptr %self, i64 $worker_number)
  %rank = add i64 %number, 1
  %asleep = call ptr @word(ptr %self, i64 $worker_asleep)
  %lock = call ptr @follow(ptr %self, i64 $worker_lock)
  %busy = call ptr @word(ptr %pool, i64 $pool_busy)
  br label %watch
watch:
  %seen = phi i64 [ 0, %entry ], [ %seen, %spin ], [ %seen, %sleep ], [ %seen, %cancel ], [ %generation, %left ]
  %turn = phi i64 [ $spins, %entry ], [ %following, %spin ], [ 0, %sleep ], [ 0, %cancel ], [ 0, %left ]
  %following = add i64 %turn, 1
  %generation = call i64 @get(ptr %pool, i64 $pool_generation)
  %news = icmp ne i64 %generation, %seen
  br i1 %news, label %join, label %linger
linger:
  %patient = icmp ult i64 %turn, $spins
  br i1 %patient, label %spin, label %announce
spin:
  $relax
  br label %watch
announce:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %latest = call i64 @get(ptr %pool, i64 $pool_generation)
  %missed = icmp ne i64 %latest, %seen
  br i1 %missed, label %cancel, label %sleep
cancel:
  ; If the launcher has cleared the flag, it also releases the lock, which must then be taken.
  %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %unnoticed = icmp ne i64 %was, 0
  br i1 %unnoticed, label %watch, label %sleep
sleep:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %watch
join:
  atomicrmw add ptr %busy, i64 1 seq_cst
  %job = call ptr @follow(ptr %pool, i64 $pool_job)
  %over = icmp eq ptr %job, null
  br i1 %over, label %leave, label %ask
ask:
  %threads = call i64 @get(ptr %job, i64 $job_threads)
  %count = call i64 @get(ptr %pool, i64 $pool_helpers)
  %useful = icmp ult i64 %rank, %threads
  %allowed = icmp ult i64 %number, %count
  %wanted = and i1 %useful, %allowed
  br i1 %wanted, label %help, label %leave
help:
  call void @begin(ptr %context, ptr %job, ptr %pool, ptr null, i64 $refill)
  %own_rank = call ptr @word(ptr %context, i64 $core_rank)
  store i64 %rank, ptr %own_rank
  call void @work(ptr %context, ptr %job)
  br label %leave
leave:
  %before = atomicrmw sub ptr %busy, i64 1 seq_cst
  %is_last = icmp eq i64 %before, 1
  br i1 %is_last, label %report, label %left
report:
  %launcher_asleep = call ptr @word(ptr %pool, i64 $pool_asleep)
  %launcher_lock = call ptr @follow(ptr %pool, i64 $pool_lock)
  call void @wake(ptr %launcher_asleep, ptr %launcher_lock)
  br label %left
left:
  br label %watch
}
