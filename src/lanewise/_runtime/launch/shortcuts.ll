; Looks for a shortcut for a launch, and takes it. Names after a dollar sign are the numbers in shortcuts.py.
;
; The arguments are taken apart into three lists: the key, the words of the parameters, and the lowest and
; highest address of each array. A list is its length followed by its items.

declare ptr @PyObject_Type(ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyDict_GetItem(ptr, ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i64 @PyTuple_Size(ptr)
declare i32 @PyDict_SetItem(ptr, ptr, ptr)
declare i32 @PyObject_IsTrue(ptr)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyBytes_AsString(ptr)
declare i64 @PyBytes_Size(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare i32 @PyContextVar_Get(ptr, ptr, ptr)
declare ptr @PyErr_Occurred()
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyByteArray_FromStringAndSize(ptr, i64)
declare ptr @PyByteArray_AsString(ptr)
declare ptr @memcpy(ptr, ptr, i64)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)

; A NumPy array as its C interface lays it out: data, axes, shape, strides, base, dtype and flags.
%Array = type { [$object_header x i8], i64, i32, ptr, ptr, ptr, i64, i32 }
%List = type { i64, [$room x i64] }

define internal i64 @at(ptr %words, i64 %index) alwaysinline {
  %word = getelementptr i64, ptr %words, i64 %index
  %value = load i64, ptr %word, align 1
  ret i64 %value
}

; A full list overwrites its last item and goes on counting, so one test of its length finds that out later.
define internal void @append(ptr %list, i64 %value) alwaysinline {
  %before = load i64, ptr %list
  %length = add i64 %before, 1
  store i64 %length, ptr %list
  %place = call i64 @llvm.smin.i64(i64 %length, i64 $room)
  %item = getelementptr i64, ptr %list, i64 %place
  store i64 %value, ptr %item
  ret void
}

define internal void @extend(ptr %list, ptr %words, i64 %first, i64 %end) noinline {
entry:
  br label %each
each:
  %index = phi i64 [ %first, %entry ], [ %following, %copy ]
  %more = icmp slt i64 %index, %end
  br i1 %more, label %copy, label %done
copy:
  %value = call i64 @at(ptr %words, i64 %index)
  call void @append(ptr %list, i64 %value)
  %following = add i64 %index, 1
  br label %each
done:
  ret void
}

define internal i1 @has_room(ptr %list) alwaysinline {
  %length = load i64, ptr %list
  %fits = icmp slt i64 %length, $room
  ret i1 %fits
}

; Note an array's range of addresses, and put the place of each earlier range that it overlaps into the key.
define internal void @add_range(ptr %key, ptr %ranges, i64 %low, i64 %high) noinline {
entry:
  %length = load i64, ptr %ranges
  %end = call i64 @llvm.smin.i64(i64 %length, i64 $room)
  br label %each
each:
  %place = phi i64 [ 1, %entry ], [ %following, %compare ], [ %following, %overlap ]
  %more = icmp slt i64 %place, %end
  br i1 %more, label %compare, label %done
compare:
  %second = add i64 %place, 1
  %following = add i64 %place, 2
  %other_low = call i64 @at(ptr %ranges, i64 %place)
  %other_high = call i64 @at(ptr %ranges, i64 %second)
  %start = call i64 @llvm.smax.i64(i64 %low, i64 %other_low)
  %stop = call i64 @llvm.smin.i64(i64 %high, i64 %other_high)
  %overlaps = icmp slt i64 %start, %stop
  br i1 %overlaps, label %overlap, label %each
overlap:
  call void @append(ptr %key, i64 %place)
  br label %each
done:
  call void @append(ptr %ranges, i64 %low)
  call void @append(ptr %ranges, i64 %high)
  ret void
}

; The key ends with an integer's class. Set that address's lowest bit if the integer suits `Assumptions.counts`.
define internal void @mark_count(ptr %key, i64 %value) alwaysinline {
  %is_count = icmp ule i64 %value, $narrow_count
  %bit = zext i1 %is_count to i64
  %length = load i64, ptr %key
  %place = call i64 @llvm.smin.i64(i64 %length, i64 $room)
  %item = getelementptr i64, ptr %key, i64 %place
  %class = load i64, ptr %item
  %marked = or i64 %class, %bit
  store i64 %marked, ptr %item
  ret void
}

define internal ptr @attribute(ptr %self, ptr %object, i64 %number) alwaysinline {
  %name = call ptr @PyTuple_GetItem(ptr %self, i64 %number)
  %value = call ptr @PyObject_GetAttr(ptr %object, ptr %name)
  ret ptr %value
}

; A device array offers its traits, home, range and parameters as packed words, or no words to refuse.
define internal i1 @device_array(ptr %self, ptr %array, ptr %key, ptr %words, ptr %ranges) {
entry:
  %packed = call ptr @attribute(ptr %self, ptr %array, i64 $self_packed)
  %raised = icmp eq ptr %packed, null
  br i1 %raised, label %refuse, label %measure
measure:
  %bytes = call i64 @PyBytes_Size(ptr %packed)
  %is_offered = icmp sgt i64 %bytes, 0
  br i1 %is_offered, label %take, label %done
take:
  %given = call ptr @PyBytes_AsString(ptr %packed)
  %count = lshr i64 %bytes, 3
  %traits = call i64 @at(ptr %given, i64 0)
  %home = call i64 @at(ptr %given, i64 1)
  %low = call i64 @at(ptr %given, i64 2)
  %high = call i64 @at(ptr %given, i64 3)
  call void @append(ptr %key, i64 %traits)
  call void @append(ptr %key, i64 %home)
  call void @add_range(ptr %key, ptr %ranges, i64 %low, i64 %high)
  call void @extend(ptr %words, ptr %given, i64 4, i64 %count)
  br label %done
done:
  call void @Py_DecRef(ptr %packed)
  ret i1 %is_offered
refuse:
  ret i1 false
}

; The key gets all that the traits of a NumPy array are worked out from.
define internal i1 @host_array(ptr %self, ptr %array, ptr %key, ptr %words, ptr %ranges) {
entry:
  %size = call ptr @attribute(ptr %self, ptr %array, i64 $self_itemsize)
  %raised = icmp eq ptr %size, null
  br i1 %raised, label %refuse, label %take
take:
  %itemsize = call i64 @PyLong_AsLongLong(ptr %size)
  call void @Py_DecRef(ptr %size)
  %fields = load %Array, ptr %array
  %address = extractvalue %Array %fields, 1
  %short_axes = extractvalue %Array %fields, 2
  %shape = extractvalue %Array %fields, 3
  %strides = extractvalue %Array %fields, 4
  %dtype = extractvalue %Array %fields, 6
  %short_flags = extractvalue %Array %fields, 7
  %axes = sext i32 %short_axes to i64
  %flags = zext i32 %short_flags to i64
  %writeable = and i64 %flags, $writeable
  %misalignment = urem i64 %address, $widest
  call void @append(ptr %key, i64 %dtype)
  call void @append(ptr %key, i64 %writeable)
  call void @append(ptr %key, i64 %misalignment)
  call void @append(ptr %key, i64 %axes)
  call void @extend(ptr %key, ptr %shape, i64 0, i64 %axes)
  call void @extend(ptr %key, ptr %strides, i64 0, i64 %axes)
  call void @append(ptr %words, i64 %address)
  call void @extend(ptr %words, ptr %shape, i64 0, i64 %axes)
  call void @extend(ptr %words, ptr %strides, i64 0, i64 %axes)
  %first_end = add i64 %address, %itemsize
  br label %each
each:
  %axis = phi i64 [ 0, %take ], [ %following, %widen ]
  %low = phi i64 [ %address, %take ], [ %lower, %widen ]
  %high = phi i64 [ %first_end, %take ], [ %higher, %widen ]
  %more = icmp slt i64 %axis, %axes
  br i1 %more, label %widen, label %done
widen:
  %extent = call i64 @at(ptr %shape, i64 %axis)
  %stride = call i64 @at(ptr %strides, i64 %axis)
  %last = sub i64 %extent, 1
  %reach = mul i64 %last, %stride
  %down = call i64 @llvm.smin.i64(i64 %reach, i64 0)
  %up = call i64 @llvm.smax.i64(i64 %reach, i64 0)
  %lower = add i64 %low, %down
  %higher = add i64 %high, %up
  %following = add i64 %axis, 1
  br label %each
done:
  call void @add_range(ptr %key, ptr %ranges, i64 %low, i64 %high)
  ret i1 true
refuse:
  ret i1 false
}

; Add each item of a tuple to the lists. Return false at one that only Python can take apart.
define internal i1 @items(ptr %self, ptr %tuple, ptr %key, ptr %words, ptr %ranges) {
entry:
  %overflow = alloca i32
  %kinds = call ptr @PyTuple_GetItem(ptr %self, i64 $self_kinds)
  %count = call i64 @PyTuple_Size(ptr %tuple)
  call void @append(ptr %key, i64 %count)
  %may_nest = call i1 @has_room(ptr %key)
  br label %each
each:
  %index = phi i64 [ 0, %entry ], [ %following, %next ]
  %is_sound = phi i1 [ %may_nest, %entry ], [ %is_taken, %next ]
  %more = icmp slt i64 %index, %count
  %go = and i1 %more, %is_sound
  br i1 %go, label %classify, label %done
classify:
  %item = call ptr @PyTuple_GetItem(ptr %tuple, i64 %index)
  %class = call ptr @PyObject_Type(ptr %item)
  %known = call ptr @PyDict_GetItem(ptr %kinds, ptr %class)
  %class_address = ptrtoint ptr %class to i64
  call void @append(ptr %key, i64 %class_address)
  call void @Py_DecRef(ptr %class)
  %is_unknown = icmp eq ptr %known, null
  br i1 %is_unknown, label %next, label %choose
choose:
  %kind = call i64 @PyLong_AsLongLong(ptr %known)
  ; Python's floats and complex numbers, and NumPy's scalars, keep their value right after the header.
  %place = getelementptr i8, ptr %item, i64 $object_header
  switch i64 %kind, label %number [
    i64 $kind_constant, label %constant
    i64 $kind_integer, label %integer
    i64 $kind_complex, label %complex
    i64 $kind_device_array, label %device_array
    i64 $kind_host_array, label %host_array
    i64 $kind_tuple, label %inner
  ]
constant:
  %identity = ptrtoint ptr %item to i64
  call void @append(ptr %key, i64 %identity)
  br label %next
number:
  %padded = load i64, ptr %place
  %bytes = urem i64 %kind, $integral
  %bits = shl i64 %bytes, 3
  %padding = sub i64 64, %bits
  %mask = lshr i64 -1, %padding
  %value = and i64 %padded, %mask
  call void @append(ptr %words, i64 %value)
  %is_integral = icmp uge i64 %kind, $integral
  br i1 %is_integral, label %numpy_integer, label %next
numpy_integer:
  call void @mark_count(ptr %key, i64 %value)
  br label %next
complex:
  call void @extend(ptr %words, ptr %place, i64 0, i64 2)
  br label %next
integer:
  %whole = call i64 @PyLong_AsLongLongAndOverflow(ptr %item, ptr %overflow)
  call void @append(ptr %words, i64 %whole)
  call void @mark_count(ptr %key, i64 %whole)
  %excess = load i32, ptr %overflow
  %fits = icmp eq i32 %excess, 0
  br label %next
device_array:
  %on_device = call i1 @device_array(ptr %self, ptr %item, ptr %key, ptr %words, ptr %ranges)
  br label %next
host_array:
  %on_host = call i1 @host_array(ptr %self, ptr %item, ptr %key, ptr %words, ptr %ranges)
  br label %next
inner:
  %nested = call i1 @items(ptr %self, ptr %item, ptr %key, ptr %words, ptr %ranges)
  br label %next
next:
  %is_taken = phi i1 [ false, %classify ], [ true, %constant ], [ true, %number ], [ true, %complex ],
                     [ true, %numpy_integer ], [ %fits, %integer ], [ %on_device, %device_array ],
                     [ %on_host, %host_array ], [ %nested, %inner ]
  %following = add i64 %index, 1
  br label %each
done:
  ret i1 %is_sound
}

; Return a list as bytes, which are empty unless it `is_sound`.
define internal ptr @as_bytes(ptr %list, i1 %is_sound) alwaysinline {
  %length = load i64, ptr %list
  %size = shl i64 %length, 3
  %taken = select i1 %is_sound, i64 %size, i64 0
  %items = getelementptr i64, ptr %list, i64 1
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %items, i64 %taken)
  ret ptr %bytes
}

; Do what `JobTemplate.run` does for a plain job, and save the cost of entering Python.
define internal ptr @run_plain(ptr %self, ptr %shortcut, ptr %blank, i64 %size, ptr %words) {
entry:
  %blank_bytes = call ptr @PyBytes_AsString(ptr %blank)
  %job = call ptr @PyByteArray_FromStringAndSize(ptr %blank_bytes, i64 %size)
  %no_memory = icmp eq ptr %job, null
  br i1 %no_memory, label %done, label %start
start:
  %job_bytes = call ptr @PyByteArray_AsString(ptr %job)
  %parameters = getelementptr i64, ptr %job_bytes, i64 $job_parameters
  %word_bytes = call ptr @PyBytes_AsString(ptr %words)
  %word_size = call i64 @PyBytes_Size(ptr %words)
  call ptr @memcpy(ptr %parameters, ptr %word_bytes, i64 %word_size)
  %workers = call ptr @PyTuple_GetItem(ptr %self, i64 $self_workers)
  %launch = call ptr @attribute(ptr %self, ptr %workers, i64 $self_launch)
  %state = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %launch, ptr %job, ptr null)
  call void @Py_DecRef(ptr %launch)
  %raised = icmp eq ptr %state, null
  br i1 %raised, label %done, label %judge
judge:
  %number = call i64 @PyLong_AsLongLong(ptr %state)
  %has_failed = icmp ne i64 %number, 0
  br i1 %has_failed, label %failed, label %succeeded
failed:
  %fail = call ptr @PyTuple_GetItem(ptr %shortcut, i64 $shortcut_fail)
  %failure = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %fail, ptr %state, ptr %job, ptr null)
  call void @Py_DecRef(ptr %state)
  br label %done
succeeded:
  %none = call ptr @PyTuple_GetItem(ptr %self, i64 $self_none)
  call void @Py_IncRef(ptr %none)
  call void @Py_DecRef(ptr %state)
  br label %done
done:
  %result = phi ptr [ null, %entry ], [ null, %start ], [ %failure, %failed ], [ %none, %succeeded ]
  call void @Py_DecRef(ptr %job)
  ret ptr %result
}

; A built-in function for Python, which takes the arguments of a launch. `self` is a `_State`.
define ptr @lanewise_shortcut(ptr %self, ptr %arguments, ptr %keywords) {
entry:
  %key = alloca %List
  %words = alloca %List
  %ranges = alloca %List
  %choice = alloca ptr
  store i64 0, ptr %key
  store i64 0, ptr %words
  store i64 0, ptr %ranges
  %chosen = call ptr @PyTuple_GetItem(ptr %self, i64 $self_chosen)
  call i32 @PyContextVar_Get(ptr %chosen, ptr null, ptr %choice)
  %device = load ptr, ptr %choice
  %device_address = ptrtoint ptr %device to i64
  call void @append(ptr %key, i64 %device_address)
  call void @Py_DecRef(ptr %device)
  %has_arguments = call i1 @items(ptr %self, ptr %arguments, ptr %key, ptr %words, ptr %ranges)
  br i1 %has_arguments, label %capture, label %taken
capture:
  %captured = call ptr @PyTuple_GetItem(ptr %self, i64 $self_captured)
  %has_captured = call i1 @items(ptr %self, ptr %captured, ptr %key, ptr %words, ptr %ranges)
  br label %taken
taken:
  %is_taken = phi i1 [ false, %entry ], [ %has_captured, %capture ]
  %error = call ptr @PyErr_Occurred()
  %raised = icmp ne ptr %error, null
  br i1 %raised, label %fail, label %judge
judge:
  %queues = call ptr @PyTuple_GetItem(ptr %self, i64 $self_queues)
  %is_active = call ptr @attribute(ptr %self, ptr %queues, i64 $self_is_active)
  %truth = call i32 @PyObject_IsTrue(ptr %is_active)
  call void @Py_DecRef(ptr %is_active)
  %recorders = call ptr @PyTuple_GetItem(ptr %self, i64 $self_recorders)
  %is_recorded = call i32 @PyObject_IsTrue(ptr %recorders)
  %extensions = call ptr @PyTuple_GetItem(ptr %self, i64 $self_extensions)
  %is_extended = call i32 @PyObject_IsTrue(ptr %extensions)
  %is_seen = or i32 %is_recorded, %is_extended
  %is_watched = or i32 %truth, %is_seen
  %is_idle = icmp eq i32 %is_watched, 0
  %by_position = icmp eq ptr %keywords, null
  ; Each array adds at least as much to the key as to the ranges, so those fit if the key does.
  %key_fits = call i1 @has_room(ptr %key)
  %words_fit = call i1 @has_room(ptr %words)
  %all_fit = and i1 %key_fits, %words_fit
  %is_usual = and i1 %is_idle, %by_position
  %is_whole = and i1 %is_taken, %all_fit
  %is_sound = and i1 %is_usual, %is_whole
  %key_bytes = call ptr @as_bytes(ptr %key, i1 %is_sound)
  %word_bytes = call ptr @as_bytes(ptr %words, i1 %is_sound)
  %no_key = icmp eq ptr %key_bytes, null
  %no_words = icmp eq ptr %word_bytes, null
  %no_memory = or i1 %no_key, %no_words
  br i1 %no_memory, label %done, label %look
look:
  %table = call ptr @PyTuple_GetItem(ptr %self, i64 $self_table)
  %shortcut = call ptr @PyDict_GetItem(ptr %table, ptr %key_bytes)
  %is_missing = icmp eq ptr %shortcut, null
  br i1 %is_missing, label %long_way, label %short_way
short_way:
  ; Nothing leaves the table, so the shortcut outlives the launch.
  %latest = call ptr @PyTuple_GetItem(ptr %shortcut, i64 $shortcut_latest)
  %its_device = call ptr @PyTuple_GetItem(ptr %shortcut, i64 $shortcut_device)
  %launched = call ptr @PyTuple_GetItem(ptr %shortcut, i64 $shortcut_launched)
  call i32 @PyDict_SetItem(ptr %latest, ptr %its_device, ptr %launched)
  %blank = call ptr @PyTuple_GetItem(ptr %shortcut, i64 $shortcut_blank)
  %size = call i64 @PyBytes_Size(ptr %blank)
  %is_plain = icmp sgt i64 %size, 0
  br i1 %is_plain, label %plain, label %in_python
plain:
  %ran_plain = call ptr @run_plain(ptr %self, ptr %shortcut, ptr %blank, i64 %size, ptr %word_bytes)
  br label %done
in_python:
  %run = call ptr @PyTuple_GetItem(ptr %shortcut, i64 $shortcut_run)
  %ran = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %run, ptr %word_bytes, ptr null)
  br label %done
long_way:
  ; Without keywords, their null pointer ends the list of arguments.
  %missed = call ptr @PyTuple_GetItem(ptr %self, i64 $self_missed)
  %went = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(
      ptr %missed, ptr %key_bytes, ptr %word_bytes, ptr %arguments, ptr %keywords, ptr null)
  br label %done
done:
  %result = phi ptr [ null, %judge ], [ %ran_plain, %plain ], [ %ran, %in_python ], [ %went, %long_way ]
  call void @Py_DecRef(ptr %key_bytes)
  call void @Py_DecRef(ptr %word_bytes)
  ret ptr %result
fail:
  ret ptr null
}
